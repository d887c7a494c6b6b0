"""Days of footage in seconds: real descriptors replayed through the real memory, with no pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from wat_pipeline.memory.entries import Entries
from wat_pipeline.memory.stream_memory import Room, StreamMemory
from wat_pipeline.watching.focus import NO_FOCUS
from wat_training.evaluation.shots import SCENE_FRAMES, Shot

HOUR_S, DAY_S = 3600, 86_400


@dataclass(frozen=True, eq=False)
class Described:
    """A shot that the gate admitted."""

    shot: Shot
    descriptor: Tensor


Schedule = dict[float, Described]


def replay(schedule: Schedule, room: Room) -> Entries:
    memory = StreamMemory(room)
    for time in sorted(schedule):
        memory.extend(memory.counters.admitted - 1, time)
        memory.admit(time, len(schedule[time].shot.jpeg), NO_FOCUS, schedule[time].descriptor)
    return memory.entries.select(memory.entries.rows["long_term"])


def background(distractors: Sequence[Described], times: Iterable[int], scene_s: int) -> Schedule:
    """A new picture at each of the times, from a scene that changes every `scene_s`."""
    chance = np.random.default_rng(0)
    scenes = [distractors[at : at + SCENE_FRAMES] for at in range(0, len(distractors), SCENE_FRAMES)]
    order = chance.permutation(len(scenes))
    schedule: Schedule = {}
    for time in times:
        scene = scenes[order[time // scene_s % len(scenes)]]
        schedule[time] = scene[chance.integers(len(scene))]
    return schedule


def with_clips(schedule: Schedule, labelled: Sequence[Described], start: int, length_s: int) -> Schedule:
    """Play each clip once, in place of the background, at a random time in its own part of the period."""
    chance = np.random.default_rng(0)
    clips = list(dict.fromkeys(item.shot.clip for item in labelled if item.shot.clip))
    part_s = length_s // len(clips)
    schedule = dict(schedule)
    for number, clip in enumerate(clips):
        seconds = int(clip.frames[-1][0]) + 1
        begin = start + number * part_s + int(chance.integers(max(1, part_s - seconds)))
        for time in range(begin, begin + seconds):
            schedule.pop(time, None)
        schedule |= {begin + item.shot.second: item for item in labelled if item.shot.clip is clip}
    return schedule
