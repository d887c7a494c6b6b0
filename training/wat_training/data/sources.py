"""Traces a clip to the video that it was cut from, however each collection names it."""

import re
from pathlib import PurePosixPath

_EXTENSION = re.compile(r"\.[A-Za-z]\w{1,3}$")
_NAMED_BY_FOLDER = re.compile(r"split_\d+|video")
# A YouTube id, after a collection's prefix, and before the times of a cut or the rest of an address.
_YOUTUBE = re.compile(r"(?:ytb_|v_)?([\w-]{11})(?:(?:_[\d.]+){2}|&.*)?")


def source_id(video: str) -> str:
    """Clips that may share frames get the same id. Unrelated ones sometimes do too, which errs on the safe side."""
    path = PurePosixPath(video.replace("\\", "/"))
    name = _EXTENSION.sub("", path.name)
    if _NAMED_BY_FOLDER.fullmatch(name) and path.parent.name:
        name = path.parent.name
    return match[1] if (match := _YOUTUBE.fullmatch(name)) else name
