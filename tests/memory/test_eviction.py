import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

import media
from wat_pipeline import InputError
from wat_pipeline.memory.eviction import eviction_rule, most_typical, nearest_duplicates
from wat_pipeline.memory.stream_memory import Room, StreamMemory
from wat_pipeline.watching.focus import NO_FOCUS

HOUR, DAY = 3600, 86_400


def new_memory(rule, capacity, short_term=1, room_bytes=10**12):
    return StreamMemory(Room(rule, capacity, room_bytes, short_term))


def vectors(count, seed=0, width=32):
    return normalize(torch.randn(count, width, generator=torch.Generator().manual_seed(seed)))


def near(vector, count, seed=0):
    return normalize(vector + 0.15 * vectors(count, seed))


def kept_times(schedule, capacity):
    memory = new_memory(nearest_duplicates, capacity)
    for time, vector in sorted(schedule.items()):
        memory.extend(memory.counters.admitted - 1, time)
        memory.admit(time, 1, NO_FOCUS, vector)
    return memory.entries.rows["time"]


def published_long_term(descriptors, capacity, refresh_every=64):
    """The paper's own form: an N x N matrix, patched on each frame and recomputed now and then."""
    slots, similarity = list(range(capacity)), descriptors[:capacity] @ descriptors[:capacity].T
    for new in range(capacity, len(descriptors)):
        protected = sorted(slots)[-math.ceil(0.1 * capacity) :]
        redundancy = np.where(np.isin(slots, protected), -np.inf, similarity.mean(1))
        slot = int(redundancy.argmax())
        slots[slot] = new
        similarity[slot] = similarity[:, slot] = descriptors[slots] @ descriptors[new]
        if new % refresh_every == 0:
            similarity = descriptors[slots] @ descriptors[slots].T
    return sorted(slots)


@given(st.integers(3, 40), st.integers(0, 150), st.integers(0, 1000))
def test_the_paper_profile_evicts_as_the_published_matrix_does(capacity, extra, seed):
    descriptors = vectors(capacity + extra, seed).half()
    memory = new_memory(most_typical, capacity, short_term=16)
    for time, descriptor in enumerate(descriptors):
        memory.admit(time, 1, NO_FOCUS, descriptor)
    rows = memory.entries.rows
    long_term = published_long_term(descriptors.double().numpy(), capacity)
    assert rows["id"][rows["long_term"]].tolist() == long_term
    assert rows["id"].tolist() == sorted({*long_term, *range(len(descriptors))[-16:]})


@given(
    st.sampled_from([nearest_duplicates, most_typical]),
    st.integers(2, 30),
    st.lists(st.tuples(st.sampled_from([0, 1, 2, 50, 3 * DAY]) | st.integers(0, 99), st.integers(1, 900)), max_size=80),
)
def test_memory_stays_sorted_and_within_its_room_whatever_the_order(rule, capacity, frames):
    memory = new_memory(rule, capacity, room_bytes=6000)
    for (time, size), descriptor in zip(frames, vectors(len(frames)), strict=True):
        admitted = memory.admit(time, size, NO_FOCUS, descriptor)
        rows = memory.entries.rows
        assert len(rows) <= capacity
        assert rows["size"].sum() <= 6000
        assert rows[["time", "id"]].tolist() == sorted(rows[["time", "id"]].tolist())
        assert torch.equal(memory.entries.descriptors[rows["id"].tolist().index(admitted)], descriptor.half())
    assert memory.counters.evicted == len(frames) - len(memory.entries)


def test_a_day_keeps_every_event_every_return_visit_and_every_hour():
    scene, *visitors = vectors(21)
    schedule = dict(zip(range(0, DAY, 20), near(scene, DAY // 20), strict=True))
    visits = [(4000 * number + 7 + again, who) for number, who in enumerate(visitors) for again in (0, 300)]
    for start, visitor in visits:
        schedule |= dict(zip(range(start, start + 5), near(normalize(scene + visitor, dim=0), 5, start), strict=True))
    times = kept_times(schedule, 768)
    assert all(((times >= start) & (times < start + 5)).any() for start, _ in visits)
    assert set(times // HOUR) == set(range(24))


def test_dull_hours_are_not_given_up_for_lively_ones():
    lively = dict(zip(range(12 * HOUR, DAY, 10), vectors(12 * 360), strict=True))
    dull = dict.fromkeys(range(0, 12 * HOUR, 30), vectors(1, 9)[0])
    assert set(kept_times(dull | lively, 768) // HOUR) == set(range(24))


def test_the_last_day_keeps_half_and_older_days_thin_gradually():
    schedule = dict(zip(range(0, 30 * DAY, 200), near(vectors(1)[0], 30 * DAY // 200), strict=True))
    per_day = np.bincount(((max(schedule) - kept_times(schedule, 600)) // DAY).astype(int))
    assert per_day[0] == pytest.approx(300, abs=15)
    assert per_day[1:5].mean() > 2 * per_day[20:].mean()
    assert len(per_day) == 30
    assert per_day.all()


def test_a_long_quiet_span_outlives_its_brief_lookalikes():
    same = vectors(1)[0]
    schedule = dict.fromkeys([*range(50), *range(8 * HOUR, 8 * HOUR + 500)], same)
    assert 49 in kept_times(schedule, 128)


def test_an_outside_rule_plugs_in_by_name(open_watcher):
    watcher = open_watcher(capacity=5, eviction="wat_training.evaluation.baselines:oldest")
    watcher.add_frames("door", media.busy(range(12)))
    assert [frame.time for frame in watcher.frames("door")] == [7, 8, 9, 10, 11]


@pytest.mark.parametrize("name", ["nearst", "no.such:rule", "math:nothing", "math:pi", "math"])
def test_an_unknown_rule_is_refused_by_name(name):
    with pytest.raises(InputError, match=name):
        eviction_rule(name)


@pytest.mark.parametrize("victims", [[], [7], [-1]])
def test_a_rule_that_names_no_entry_is_stopped(victims):
    memory = new_memory(lambda *_: victims, 2)
    for time in range(2):
        memory.admit(time, 1, NO_FOCUS, vectors(1)[0])
    with pytest.raises(InputError, match="row numbers below 2"):
        memory.admit(2, 1, NO_FOCUS, vectors(1)[0])
