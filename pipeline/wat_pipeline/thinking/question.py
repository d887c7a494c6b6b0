"""A user's question, checked against its limits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import Literal

from wat_pipeline.errors import InputError

MAX_TEXT_CHARACTERS = 2000
MAX_OPTION_CHARACTERS = 300
MAX_HITS = 1000
LETTERS = ascii_uppercase

Tense = Literal["now", "past", "unknown"]

_PRESENT = re.compile(r"\b(is|are|does|do|(who|what|where|there)['\u2019]s)\b")
_PAST = re.compile(r"\b(was|were|did|had|been|came|went|ago|earlier|before|ever|yesterday|until|so far)\b")
_PAST_VERB = re.compile(r"\b\w{3,}ed\b")  # After "is" it describes the present: "Is the gate closed?"
_NOW = re.compile(r"\b(now|currently|at (the|this) moment|at present)\b")
# Chat templates mark turns and pictures with <tags> or [TAGS]. A space after the bracket makes one plain text.
_TAG_OPENING = re.compile(r"<(?=[^\s\d=])|\[(?=/?[A-Z])")


@dataclass(frozen=True)
class Question:
    text: str
    options: Sequence[str] = ()

    def __post_init__(self) -> None:
        check_text(self.text, "question")
        if isinstance(self.options, str) or len(self.options) == 1 or len(self.options) > len(LETTERS):
            raise InputError(f"Give a list of 2 to {len(LETTERS)} options, or none.")
        for option in self.options:
            check_text(option, "option", MAX_OPTION_CHARACTERS)

    @property
    def tense(self) -> Tense:
        """Judged from English wording. Any other question is of unknown tense."""
        words = self.text.lower()
        past = _PAST.search(words) or (_PAST_VERB.search(words) and not _PRESENT.search(words))
        now = _NOW.search(words)
        if bool(past) == bool(now):
            return "unknown"
        return "past" if past else "now"


def check_text(text: str, what: str, limit: int = MAX_TEXT_CHARACTERS) -> None:
    if not any(c.isprintable() and not c.isspace() for c in text):
        raise InputError(f"The {what} is empty.")
    if len(text) > limit:
        raise InputError(f"The {what} has {len(text):,} characters, but the limit is {limit:,}.")
    if re.search("[\ud800-\udfff]", text):
        raise InputError(f"The {what} is not valid Unicode text. Check the terminal's encoding.")


def as_plain_text(text: str) -> str:
    """The user's words, such that no model's tokenizer finds a special token in them."""
    return _TAG_OPENING.sub(r"\g<0> ", text.strip())
