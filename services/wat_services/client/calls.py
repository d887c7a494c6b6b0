"""Each call of the API, once for both clients: its request, and how to read its responses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from google.protobuf.message import Message

from wat_pipeline.errors import InputError
from wat_pipeline.names import stream_name
from wat_pipeline.thinking.question import Question
from wat_pipeline.validation import validate
from wat_protos.v1 import wat_pb2 as pb
from wat_services.stream_config import StreamConfig

Result = TypeVar("Result")


@dataclass(frozen=True)
class Call(Generic[Result]):
    request: Message
    read: Callable[..., Result]
    """Takes all the responses, or in a streamed call each in turn."""


@dataclass(frozen=True)
class Answer:
    text: str
    choice: int | None
    evidence: list[pb.Frame]
    as_of: float
    first_token_seconds: float

    @classmethod
    def of(cls, *steps: pb.AskResponse) -> "Answer":
        evidence, outcome = steps[0].evidence, steps[-1].outcome
        choice = outcome.choice if outcome.HasField("choice") else None
        return cls(outcome.text, choice, list(evidence.frames), evidence.as_of, outcome.first_token_seconds)


class Hits(list[pb.Hit]):
    """Best first. `unsearched_streams` names any whose memory could not be read."""

    def __init__(self, response: pb.SearchResponse) -> None:
        super().__init__(response.hits)
        self.unsearched_streams = list(response.unsearched_streams)


class Erased(int):
    """How many frames were erased. On a fleet, Kafka's own copies are gone by `copies_expire_at`."""

    copies_expire_at: float | None

    @classmethod
    def of(cls, response: pb.ForgetResponse) -> "Erased":
        erased = cls(response.frames)
        erased.copies_expire_at = response.copies_expire_at or None
        return erased


def ask_steps(
    stream: str,
    question: str,
    options: Sequence[str] | None = None,
    *,
    since: float | None = None,
    until: float | None = None,
    with_jpegs: bool = False,
) -> Call[pb.AskResponse]:
    """The evidence, pieces of text, then the outcome. Closing the iterator stops generation."""
    Question(question, options or ())
    request = pb.AskRequest(
        stream=stream_name(stream), question=question, options=options, since=since, until=until, with_jpegs=with_jpegs
    )
    return Call(request, lambda step: step)


def ask(
    stream: str,
    question: str,
    options: Sequence[str] | None = None,
    *,
    since: float | None = None,
    until: float | None = None,
    with_jpegs: bool = False,
) -> Call[Answer]:
    return Call(
        ask_steps(stream, question, options, since=since, until=until, with_jpegs=with_jpegs).request, Answer.of
    )


def search(
    phrase: str,
    streams: Sequence[str] | None = None,
    limit: int = 5,
    *,
    labels: Mapping[str, str] | None = None,
    since: float | None = None,
    until: float | None = None,
    with_jpegs: bool = False,
) -> Call[Hits]:
    """From all the token's streams, unless `streams` or `labels` narrow them."""
    request = pb.SearchRequest(
        phrase=phrase,
        streams=_names(streams),
        labels=labels,
        limit=limit,
        since=since,
        until=until,
        with_jpegs=with_jpegs,
    )
    return Call(request, Hits)


def add_frames(stream: str, frames: Iterable[tuple[bytes, float | None]]) -> Call[list[pb.Rejection]]:
    """Add (picture, Unix time) pairs. All that are not returned as rejected are stored."""
    request = pb.AddFramesRequest(stream=stream, pictures=[pb.Picture(data=data, time=time) for data, time in frames])
    return Call(request, lambda response: list(response.rejections))


def get_frame(stream: str, time: float | None = None) -> Call[pb.Frame]:
    return Call(pb.GetFrameRequest(stream=stream, time=time), lambda response: response.frame)


def export(stream: str, *, since: float | None = None, until: float | None = None) -> Call[pb.Frame | pb.Period]:
    """The window's frames, then its timeline."""
    request = pb.ExportFramesRequest(stream=stream, since=since, until=until)
    return Call(request, lambda part: getattr(part, part.WhichOneof("part")))


def add_stream(name: str, **settings: Any) -> Call[pb.Stream]:
    """The keywords are fields of StreamSettings. Sizes and ages are text, such as "2GB" and "30d"."""
    return Call(pb.AddStreamRequest(settings=_settings(name, settings)), _stream)


def apply_streams(streams: Mapping[str, Mapping[str, Any]]) -> Call[pb.ApplyStreamsResponse]:
    request = pb.ApplyStreamsRequest(streams=[_settings(name, settings) for name, settings in streams.items()])
    return Call(request, lambda response: response)


def update_stream(name: str, **settings: Any) -> Call[pb.Stream]:
    """Change the given settings. None clears one."""
    given = {field: value for field, value in settings.items() if value is not None}
    return Call(pb.UpdateStreamRequest(settings=_settings(name, given), fields=list(settings)), _stream)


def get_stream(name: str) -> Call[pb.Stream]:
    return Call(pb.GetStreamRequest(stream=stream_name(name)), _stream)


def list_streams(
    labels: Mapping[str, str] | None = None, page_size: int = 0, page_token: str = ""
) -> Call[pb.ListStreamsResponse]:
    return Call(pb.ListStreamsRequest(labels=labels, page_size=page_size, page_token=page_token), lambda page: page)


def pause_stream(name: str) -> Call[pb.Stream]:
    return Call(pb.PauseStreamRequest(stream=name), _stream)


def resume_stream(name: str) -> Call[pb.Stream]:
    return Call(pb.ResumeStreamRequest(stream=name), _stream)


def forget(stream: str, since: float, until: float) -> Call[Erased]:
    """Erase a window for good, and return how many frames it held."""
    return Call(pb.ForgetRequest(stream=stream, since=since, until=until), Erased.of)


def delete_stream(name: str) -> Call[float | None]:
    """On a fleet, returns the time by which Kafka's own copies are gone."""
    return Call(pb.DeleteStreamRequest(stream=name), lambda response: response.copies_expire_at or None)


def add_hold(stream: str, since: float, until: float, reason: str = "") -> Call[pb.Hold]:
    request = pb.AddHoldRequest(stream=stream, since=since, until=until, reason=reason)
    return Call(request, lambda response: response.hold)


def release_hold(stream: str, hold_id: str) -> Call[None]:
    return Call(pb.ReleaseHoldRequest(stream=stream, id=hold_id), _nothing)


def create_token(
    name: str, role: Literal["ask", "publish", "admin"], streams: Sequence[str] | None = None
) -> Call[str]:
    """Returns the secret. Without `streams`, the token covers them all."""
    token = pb.Token(name=name, role=pb.Role.Value(f"ROLE_{role.upper()}"), streams=_names(streams))
    return Call(pb.CreateTokenRequest(token=token), lambda response: response.secret)


def list_tokens() -> Call[list[pb.Token]]:
    return Call(pb.ListTokensRequest(), lambda response: list(response.tokens))


def revoke_token(name: str) -> Call[None]:
    return Call(pb.RevokeTokenRequest(name=name), _nothing)


def _names(streams: Sequence[str] | None) -> list[str]:
    if streams is not None and not streams:  # On the wire, that would mean all of them.
        raise InputError("The list of streams is empty. Leave it out to mean all streams.")
    return [stream_name(name) for name in ([streams] if isinstance(streams, str) else streams or ())]


def _settings(name: str, settings: Mapping[str, Any]) -> pb.StreamSettings:
    return validate(StreamConfig, {**settings, "name": stream_name(name)}, f" of {name!r}").as_message()


def _stream(response: Any) -> pb.Stream:
    stream: pb.Stream = response.stream
    return stream


def _nothing(response: object) -> None:
    return None
