"""Which videos a benchmark uses, so that training can leave them out."""

from pathlib import Path
from typing import Annotated

from pydantic import AliasChoices, BaseModel, BeforeValidator, Field

from wat_training.records import read_records


class _Row(BaseModel):
    video: str = Field(validation_alias=AliasChoices("video", "video_path", "videoID", "file"))


Rows = Annotated[list[_Row], BeforeValidator(lambda row: row if isinstance(row, list) else [row])]


def videos_used(annotations: Path) -> set[str]:
    """As the file names them, such as `COIN/N_qj_iSrF64.mp4`. It may be any benchmark's, or a labels.json."""
    under = "clips" if annotations.name == "labels.json" else None
    return {row.video for rows in read_records(annotations, Rows, under=under) for row in rows}
