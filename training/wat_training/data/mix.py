"""`wat data mix`: a set like WAT-85K, from the public collections that it was drawn from."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from pathlib import Path

from tqdm import tqdm

from wat_pipeline.errors import InputError
from wat_training.data.llava import read_llava
from wat_training.data.pool import Plan, Pool, SetReport, open_pool
from wat_training.data.timechat import read_timechat
from wat_training.examples import SPLITS, read_examples, split_file

SHARES = {"short": 1.0, "medium": 1.0, "online": 2.0}
"""The paper does not state its own."""


@dataclass(frozen=True)
class Collections:
    llava: Path | None = None
    llava_videos: Path | None = None
    timechat: Path | None = None
    timechat_frames: Path | None = None
    timechat_prefix: str = ""
    sets: Sequence[Path] = ()
    """Taken whole, on top of the draw."""


def mix(collections: Collections, plan: Plan, size: int, shares: Mapping[str, float] = SHARES) -> SetReport:
    if not (collections.llava or collections.timechat or collections.sets):
        raise InputError("Name something to mix: --llava, --timechat or --add.")
    given = {"short": collections.llava, "medium": collections.llava, "online": collections.timechat}
    quotas = _quotas(size, {part: shares[part] for part in SHARES if given[part]})
    with open_pool(plan) as pool:
        readers = [_read_set(pool, folder) for folder in collections.sets]
        if collections.llava:
            readers.append(read_llava(pool, collections.llava, collections.llava_videos))
        if collections.timechat:
            where = collections.timechat_frames, collections.timechat_prefix
            readers.append(read_timechat(pool, collections.timechat, *where))
        for _ in tqdm(chain(*readers), "Reading", unit=" rows", disable=None, leave=False):
            pass
        return pool.write(quotas)


def _read_set(pool: Pool, folder: Path) -> Iterator[None]:
    for split in SPLITS:
        for example in read_examples(split_file(folder, split)):
            pool.add("added", **example.model_dump())
            yield


def _quotas(size: int, shares: Mapping[str, float]) -> dict[str, int]:
    """Rounded so that they add up to the size."""
    total = sum(shares.values()) or 1
    edges = [round(size * share / total) for share in accumulate(shares.values(), initial=0.0)]
    return {part: end - start for part, (start, end) in zip(shares, pairwise(edges), strict=True)}
