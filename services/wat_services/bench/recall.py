"""`wat bench recall`: what search finds, and what the gate and eviction keep."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from tqdm import tqdm

from wat_pipeline.memory.entries import Entries
from wat_pipeline.memory.eviction import EvictionRule, most_typical, nearest_duplicates
from wat_pipeline.memory.stream_memory import Room
from wat_pipeline.storage.compaction import Budget
from wat_pipeline.watcher import Watcher
from wat_services.bench import footprint, simulation
from wat_services.bench.rig import PAPER, new_report, scratch_watcher
from wat_services.bench.simulation import DAY_S, HOUR_S, Described, Schedule
from wat_training.clips import Clip, Event
from wat_training.evaluation import baselines
from wat_training.evaluation.shots import Shot, one_stream, timed
from wat_training.report import Report, Row, Share

_RULES: dict[str, EvictionRule] = {
    "default": nearest_duplicates,
    "even spacing": baselines.most_crowded,
    "first in, first out": baselines.oldest,
    "paper's rule": most_typical,
}
_EARLIER_DAYS_STEP_S = 10
_NIGHT_S = 8 * HOUR_S


def run(clips: Sequence[Clip], capacity: int, days: int) -> Report:
    alone = one_stream(clips)
    padded = one_stream(clips, len(alone) + 3 * capacity)
    with scratch_watcher("paper", capacity=capacity) as watcher:
        paper_search = _search(watcher, clips, alone, _watch(watcher, alone))
    with scratch_watcher() as watcher:
        entries = _watch(watcher, alone)
        gated = [alone[int(time)] for time in entries.rows["time"]]
        search = _search(watcher, clips, alone, entries)

        entries = _watch(watcher, padded)
        times = entries.rows["time"].tolist()
        admitted = {t: Described(padded[int(t)], d) for t, d in zip(times, entries.descriptors.cpu(), strict=True)}
        room = Room(nearest_duplicates, capacity, Budget(watcher.settings.disk_budget).live_bytes, short_term=1)
        padded_search = _search(watcher, clips, padded, simulation.replay(admitted, room))

    labelled = [item for item in admitted.values() if item.shot.clip]
    distractors = [item for item in admitted.values() if not item.shot.clip]
    report = new_report(watcher)
    report.tables["Right frame first in search, all clips in one stream"] = [
        {"method": "default", **search},
        {"method": f"default, {len(padded)} frames with distractors in {capacity} entries", **padded_search},
        {"method": PAPER, **paper_search},
    ]
    report.tables["Events that pass the gate"] = [{"admitted": f"{len(gated)} of {len(alone)}", **_kept(clips, gated)}]
    for minutes in (20, 2):
        day = simulation.background(distractors, range(DAY_S), 60 * minutes)
        day = simulation.with_clips(day, labelled, 0, DAY_S)
        title = f"Events in {capacity} entries after 24 h of a new picture every second and scene every {minutes} min"
        report.tables[title] = _survival(clips, day, room, _RULES)

    last_day = (days - 1) * DAY_S
    month = simulation.background(
        distractors, [*range(0, last_day, _EARLIER_DAYS_STEP_S), *range(last_day, last_day + DAY_S)], 20 * 60
    )
    month = simulation.with_clips(month, labelled, last_day, _NIGHT_S)
    # The paper's rule evicts one entry a pass, which would take hours at this size.
    rules = [name for name in _RULES if _RULES[name] is not most_typical]
    report.tables[f"The last night's events at the end of day {days}, in the disk budget"] = _survival(
        clips, month, replace(room, entries=None), rules
    )
    report.tables["One stream's footprint"] = footprint.measure(list(admitted.values()))
    return report


def _watch(watcher: Watcher, shots: Sequence[Shot]) -> Entries:
    watcher.delete("bench")
    watcher.add_frames("bench", tqdm(timed(shots), "Watching", disable=None, leave=False))
    return watcher.entries("bench")


def _search(watcher: Watcher, clips: Sequence[Clip], shots: Sequence[Shot], entries: Entries) -> Row:
    def is_first(clip: Clip, event: Event) -> bool:
        best = watcher.thinker.finder.score(watcher.thinker.finder.embed(event.text), entries).argmax()
        return shots[int(entries.rows["time"][int(best)])].shows(clip, event)

    return _by_event(clips, is_first)


def _survival(clips: Sequence[Clip], schedule: Schedule, room: Room, rules: Iterable[str]) -> list[Row]:
    rows: list[Row] = []
    end = max(schedule)
    for name in tqdm(rules, "Simulating", disable=None, leave=False):
        times = simulation.replay(schedule, replace(room, rule=_RULES[name])).rows["time"].tolist()
        last_day = [time for time in times if time > end - DAY_S]
        rows.append(
            {
                "rule": name,
                **_kept(clips, [schedule[time].shot for time in times]),
                "entries": len(times),
                "last day's hours covered": len({time // HOUR_S for time in last_day}),
                "days covered": len({time // DAY_S for time in times}),
            }
        )
    return rows


def _kept(clips: Sequence[Clip], shots: Sequence[Shot]) -> Row:
    return _by_event(clips, lambda clip, event: any(shot.shows(clip, event) for shot in shots))


def _by_event(clips: Sequence[Clip], passes: Callable[[Clip, Event], bool]) -> Row:
    marks = [(clip.held_out, passes(clip, event)) for clip in clips for event in clip.events]
    return {"all": Share.of(ok for _, ok in marks), "held out": Share.of(ok for held_out, ok in marks if held_out)}
