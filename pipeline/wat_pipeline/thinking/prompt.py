"""Lays out the frames and the question for the model."""

from collections.abc import Sequence
from datetime import tzinfo

from wat_pipeline.results import Frame
from wat_pipeline.thinking.question import LETTERS, Question, as_plain_text
from wat_pipeline.times import format_time

Prompt = Sequence[str | bytes]
"""Text and JPEGs. The last part is the question."""


def build_prompt(frames: Sequence[Frame], question: Question, zone: tzinfo, *, labelled: bool) -> Prompt:
    parts: list[str | bytes] = []
    times = [format_time(frame.time, zone) for frame in frames]
    if len({time[:10] for time in times}) == 1:  # A date that they all share would only cost tokens.
        times = [time.split()[1] if " " in time else time for time in times]
    for frame, time in zip(frames, times, strict=True):
        parts += [f"Frame at {time}:", frame.jpeg] if labelled else [frame.jpeg]
    if not question.options:
        return [*parts, as_plain_text(question.text)]
    choices = "".join(
        f"{letter}. {' '.join(as_plain_text(option).split())}\n"
        for letter, option in zip(LETTERS, question.options, strict=False)
    )
    return [*parts, f"Question: {as_plain_text(question.text)}\nChoices:\n{choices}Answer with the letter."]
