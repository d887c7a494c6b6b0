import math
import tracemalloc

import faiss
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wat_pipeline.retrieval import index as index_module
from wat_pipeline.retrieval.index import FrameIndex

ALWAYS = (-math.inf, math.inf)
NAMES = st.sampled_from("abc")
EDGES = st.one_of(st.integers(0, 12), st.sampled_from(ALWAYS))
STEPS = st.tuples(st.sampled_from(["add", "add", "respan", "remove", "drop"]), NAMES, st.integers(0, 40))
FILTERS = st.tuples(st.none() | st.lists(NAMES | st.just("unknown")), st.tuples(EDGES, EDGES).map(sorted))


def unit(vectors):
    return (vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)).astype(np.float16)


def add(index, stream, vectors, first=0):
    ids = np.arange(first, first + len(vectors))
    index.add(stream, ids, np.column_stack([ids, ids]).astype(float), vectors)


@pytest.fixture
def small_scale(monkeypatch):
    """Sketches from a few hundred entries on, and a shortlist that holds a small part of them."""
    for name, value in {"SAMPLE": 512, "_EXACT_UP_TO": 200, "_SHORTLIST_PER_ROOT": 1}.items():
        monkeypatch.setattr(index_module, name, value)


@pytest.mark.parametrize("sketched", [False, True])
@given(steps=st.lists(st.tuples(STEPS, FILTERS, st.integers(1, 1000)), max_size=25))
def test_it_agrees_with_brute_force(sketched, steps):
    chance, index, held = np.random.default_rng(0), FrameIndex(), {}
    with pytest.MonkeyPatch.context() as patch:
        if sketched:  # The shortlist has room for all, so only the bookkeeping can lose an entry.
            for name, value in {"SAMPLE": 32, "_EXACT_UP_TO": 2, "_BATCH": 8, "_SHORTLIST_PER_ROOT": 20}.items():
                patch.setattr(index_module, name, value)
        for (action, stream, count), (streams, window), limit in steps:
            present = [id for name, id in held if name == stream]
            pool = np.setdiff1d(np.arange(80), present) if action == "add" else np.array(present, np.int64)
            ids = chance.permutation(pool)[:count]
            spans = np.sort(chance.integers(0, 13, (len(ids), 2))).astype(float)
            if action == "add":
                vectors = unit(chance.normal(size=(len(ids), 6)))
                index.add(stream, ids, spans, vectors)
                held |= {(stream, id): (span, vector) for id, span, vector in zip(ids, spans, vectors, strict=True)}
            elif action == "respan":
                index.respan(stream, ids, spans)
                held |= {(stream, id): (span, held[stream, id][1]) for id, span in zip(ids, spans, strict=True)}
            elif action == "remove":
                index.remove(stream, ids)
                held = {key: value for key, value in held.items() if key[0] != stream or key[1] not in ids}
            else:
                index.drop(stream)
                held = {key: value for key, value in held.items() if key[0] != stream}

            query = chance.normal(size=6).astype(np.float32)
            scores = {
                key: vector @ query
                for key, ((time, until), vector) in held.items()
                if (streams is None or key[0] in streams) and time <= window[1] and until >= window[0]
            }
            hits = index.search(query, limit, streams, window)
            best = pytest.approx(sorted(scores.values(), reverse=True)[:limit], abs=1e-5)
            assert [score for *_, score in hits] == best
            assert [scores.pop((name, id)) for name, id, _ in hits] == best
            assert len(index) == len(held)


def scene(chance, count, width, axes):
    """Near-duplicates that differ only along some axes."""
    vectors = np.tile(chance.normal(size=width), (count, 1))
    vectors[:, axes] += chance.normal(size=(count, len(axes)))
    return unit(vectors)


def recall(index, vectors, streams=None, window=ALWAYS, first=0):
    queries = np.random.default_rng(1).normal(size=(30, vectors.shape[1])).astype(np.float32)
    best = first + np.argsort(-queries @ vectors.astype(np.float32).T)[:, :10]
    found = [[id for _, id, _ in index.search(query, 10, streams, window)] for query in queries]
    return np.mean([np.isin(row, ids) for row, ids in zip(best, found, strict=True)])


@pytest.mark.parametrize("width", [32, 768, 960])
def test_the_shortlist_holds_the_best_under_filters(small_scale, width):
    chance, index = np.random.default_rng(0), FrameIndex()
    vectors = np.concatenate([scene(chance, 1000, width, chance.permutation(width)[:20]) for _ in range(6)])
    add(index, "a", vectors[:4000])
    add(index, "b", vectors[4000:], 4000)
    assert recall(index, vectors) >= 0.95
    assert recall(index, vectors[:4000], ["a"]) >= 0.95
    assert recall(index, vectors[3000:5000], window=(3000, 4999), first=3000) >= 0.95
    assert recall(index, vectors[4000:4100], ["b"], (0, 4099), first=4000) == 1


def test_it_learns_again_when_the_data_drifts(small_scale):
    chance, index = np.random.default_rng(0), FrameIndex()
    add(index, "a", scene(chance, 5000, 64, range(8)))
    vectors = scene(chance, 5000, 64, range(40, 64))
    for first in range(0, 5000, 100):
        index.remove("a", np.arange(first, first + 100))
        add(index, "a", vectors[first : first + 100], 5000 + first)
    assert recall(index, vectors, first=5000) >= 0.95


def test_entries_stay_findable_while_sketches_are_redrawn(small_scale, monkeypatch):
    monkeypatch.setattr(index_module, "_SURPRISE_TO_RELEARN", -1)
    monkeypatch.setattr(index_module, "_REDRAWN_PER_ADDED", 3)
    chance, index = np.random.default_rng(0), FrameIndex()
    vectors = unit(chance.normal(size=(9000, 32)))
    add(index, "a", vectors[:3000])
    for first in range(3000, 9000, 200):
        index.remove("a", np.arange(first - 3000, first - 2800))
        add(index, "a", vectors[first : first + 200], first)
        for id in range(first - 2800, first + 200, 100):
            assert index.search(vectors[id].astype(np.float32), 1, None, ALWAYS)[0][1] == id


def test_identical_frames_neither_hide_another_nor_run_short(small_scale):
    index, (still, other) = FrameIndex(), np.eye(2, 32, dtype=np.float16)
    add(index, "still", np.tile(still, (2000, 1)))
    add(index, "other", np.vstack([other, np.tile(still, (299, 1))]))
    assert index.search(other.astype(np.float32), 1, None, ALWAYS) == [("other", 0, 1.0)]
    assert len(index.search(still.astype(np.float32), 20, None, ALWAYS)) == 20


def test_memory_is_bounded_while_streams_come_and_go(small_scale):
    chance, index, used = np.random.default_rng(0), FrameIndex(), []
    tracemalloc.start(2)
    for number in range(600):
        add(index, str(number), unit(chance.normal(size=(50, 32))))
        index.drop(str(number - 40))
        if number % 100 == 99:  # Other threads allocate too, so only the index's own lines count.
            own = tracemalloc.take_snapshot().filter_traces(
                [tracemalloc.Filter(True, "*/retrieval/*", all_frames=True)]
            )
            used.append(sum(trace.size for trace in own.traces))
    tracemalloc.stop()
    assert len(index) == 2000
    assert 2000 * 64 < used[-1] < 1.05 * used[0]


def test_another_width_is_refused_and_changes_nothing():
    index = FrameIndex()
    add(index, "a", np.eye(4, dtype=np.float16))
    with pytest.raises(ValueError, match="b's vectors are 8 wide, not 4"):
        add(index, "b", np.eye(8, dtype=np.float16))
    assert len(index) == 4


@pytest.mark.parametrize("gpus", [0, 1])
def test_gpu_scoring_with_the_cpu_standing_in(monkeypatch, gpus):
    monkeypatch.setattr(faiss, "get_num_gpus", lambda: gpus)
    monkeypatch.setattr(faiss, "StandardGpuResources", object, raising=False)
    monkeypatch.setattr(faiss, "knn_gpu", lambda _, *rest, **named: faiss.knn(*rest, **named), raising=False)
    index = FrameIndex(gpu=True)
    add(index, "a", np.eye(3, dtype=np.float16))
    assert index.search(np.float32([1, 3, 2]), 2, None, ALWAYS) == [("a", 1, 3.0), ("a", 2, 2.0)]
