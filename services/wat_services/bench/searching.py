"""`wat bench search`: the fleet's index beside an exact scan, while entries are added and evicted."""

import math
import resource
import statistics
import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

import faiss
import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from wat_pipeline.errors import InputError
from wat_pipeline.retrieval.index import FrameIndex
from wat_pipeline.retrieval.sketches import only
from wat_pipeline.watching.describers import SiglipDescriber
from wat_services.bench.descriptors import Cameras, describe_views
from wat_services.bench.rig import scratch_watcher, stopwatch
from wat_services.bench.simulation import DAY_S
from wat_training.clips import Clip
from wat_training.report import Report, Row, Share, Spread

_PER_STREAM = 1000
_HITS = 10
_REPLACED = 0.25  # The share of the index that is replaced in the course of the searches.
_MOVED_EVERY = 10


@dataclass(frozen=True)
class _Case:
    name: str
    streams: float = 1.0
    """The share of the streams that is searched."""
    day: float = 1.0
    threads: int = 1


@dataclass(frozen=True)
class _Trial:
    matching: int
    index_s: float
    flat_s: float
    found: list[bool]


def run(clips: Sequence[Clip], entries: int) -> Report:
    texts = [e.text for clip in clips for e in clip.events] + [q.question for clip in clips for q in clip.questions]
    if not texts:
        raise InputError("labels.json has no events or questions to search for.")
    with scratch_watcher() as watcher:
        describer = SiglipDescriber(watcher.models)
        queries = np.array([describer.embed(text).cpu().numpy() for text in texts])
        views = describe_views(clips, describer)
        setup = f"{watcher.models.hardware}; faiss {faiss.__version__}; {watcher.models.siglip.name}"
    return Report(setup, measure(views, queries, entries))


def measure(views: NDArray[np.float32], queries: NDArray[np.float32], entries: int) -> dict[str, list[Row]]:
    threads = faiss.omp_get_max_threads()
    cases = [
        _Case("none"),
        _Case("half of the streams", streams=0.5),
        _Case("2% of the streams", streams=0.02),
        _Case("one stream", streams=0),
        _Case("12 hours", day=0.5),
        _Case("30 minutes", day=1 / 48),
        _Case("half of the streams, 12 hours", streams=0.5, day=0.5),
        _Case("2% of the streams, 30 minutes", streams=0.02, day=1 / 48),
        _Case("none, all threads", threads=threads),
    ]
    trials: dict[_Case, list[_Trial]] = defaultdict(list)
    try:
        faiss.omp_set_num_threads(1)
        fleet = _Fleet(views, entries // _PER_STREAM)
        before = _peak_ram()
        fleet.load()
        between = math.ceil(_REPLACED * len(fleet.index) / len(queries) / len(cases))
        for query in tqdm(queries, "Searching", disable=None, leave=False):
            for case in cases:
                faiss.omp_set_num_threads(1)
                fleet.churn(between)
                faiss.omp_set_num_threads(case.threads)
                trials[case].append(fleet.search(query, case))
    finally:
        faiss.omp_set_num_threads(threads)
    whole_s = {c.threads: statistics.median(t.flat_s for t in trials[c]) for c in cases if c.streams == c.day == 1}
    rows = [_row(case, trials[case], whole_s[case.threads]) for case in cases]
    seconds, size = fleet.seconds, len(fleet.index)
    return {
        f"The best {_HITS} of {size:,} entries for {len(queries)} texts": rows,
        "Upkeep": [
            {"measure": "real descriptors behind the entries", "value": views.shape[0] * views.shape[1]},
            {"measure": "peak RAM an entry, bytes", "value": (_peak_ram() - before) / size},
            {"measure": "entries loaded a second, a stream at a time", "value": size / sum(seconds["load"])},
            {"measure": "entries replaced during the searches", "value": len(seconds["add"])},
            *(
                {"measure": f"calls of {call} a second, one entry each", "value": 1 / statistics.fmean(seconds[call])}
                for call in ("add", "remove", "respan")
            ),
            {"measure": "longest call, s", "value": max(map(max, seconds.values()))},
        ],
    }


class _Fleet:
    """The same entries in the index and in a flat one, where row r belongs to stream r // _PER_STREAM."""

    def __init__(self, views: NDArray[np.float32], streams: int) -> None:
        self.index = FrameIndex()
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self._streams = streams
        self._chance = np.random.default_rng(0)
        known = len(views) * 3 // 4
        self._cameras, self._moved = Cameras(views[:known]), Cameras(views[known:])
        size, width = streams * _PER_STREAM, views.shape[2]
        self._ids, self._next_ids = np.arange(size), count(size)
        self._spans = self._chance.uniform(0, DAY_S, (size, 1)) + np.array([0, 1])
        self._flat = faiss.IndexFlatIP(width)
        self._flat.codes.resize(size * self._flat.code_size)
        self._flat.ntotal = size
        self._vectors = faiss.rev_swig_ptr(self._flat.get_xb(), size * width).reshape(size, width)

    def load(self) -> None:
        for stream in tqdm(range(self._streams), "Loading", disable=None, leave=False):
            rows = slice(stream * _PER_STREAM, (stream + 1) * _PER_STREAM)
            self._vectors[rows] = vectors = self._cameras.see(stream, _PER_STREAM)
            _, seconds = stopwatch(self.index.add, str(stream), self._ids[rows], self._spans[rows], vectors)
            self.seconds["load"].append(seconds)

    def churn(self, replacements: int) -> None:
        """Replace random entries. Some cameras have moved since loading, and see clips that are new to the index."""
        for row in self._chance.integers(len(self._ids), size=replacements):
            stream = row // _PER_STREAM
            name, ids, spans = str(stream), self._ids[row, None], self._spans[row, None]
            self._vectors[row] = vector = (self._cameras if stream % _MOVED_EVERY else self._moved).see(stream, 1)
            self.seconds["remove"].append(stopwatch(self.index.remove, name, ids)[1])
            ids[:], spans[:] = next(self._next_ids), self._chance.uniform(0, DAY_S)
            self.seconds["add"].append(stopwatch(self.index.add, name, ids, spans, vector)[1])
            spans[:, 1] += 1
            self.seconds["respan"].append(stopwatch(self.index.respan, name, ids, spans)[1])

    def search(self, query: NDArray[np.float32], case: _Case) -> _Trial:
        chosen = self._chance.permutation(self._streams) < max(1, case.streams * self._streams)
        streams = [str(stream) for stream in np.flatnonzero(chosen)] if case.streams < 1 else None
        start = self._chance.uniform(0, 1 - case.day) * DAY_S
        window = (start, start + case.day * DAY_S) if case.day < 1 else (-math.inf, math.inf)
        matches = chosen.repeat(_PER_STREAM) & (self._spans[:, 0] <= window[1]) & (self._spans[:, 1] >= window[0])

        # The flat scan is handed its filter ready made, and skips the rest. The index pays for its own.
        among = None if matches.all() else only(matches)
        (_, rows), flat_s = stopwatch(lambda: self._flat.search(query[None], _HITS, params=among))
        hits, index_s = stopwatch(self.index.search, query, _HITS, streams, window)

        found = {id for _, id, _ in hits}
        return _Trial(int(matches.sum()), index_s, flat_s, [id in found for id in self._ids[rows[rows >= 0]]])


def _row(case: _Case, trials: Sequence[_Trial], whole_s: float) -> Row:
    index, flat = Spread.of([1000 * t.index_s for t in trials]), Spread.of([1000 * t.flat_s for t in trials])
    return {
        "filter": case.name,
        "threads": case.threads,
        "matching": statistics.median_low(trial.matching for trial in trials),
        "index, ms": index,
        "flat scan, ms": flat,
        "times faster": flat.median / index.median,
        "than a whole scan": 1000 * whole_s / index.median,
        "recall": Share.of(found for trial in trials for found in trial.found),
    }


def _peak_ram() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
