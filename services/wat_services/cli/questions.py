"""`wat ask` and `wat search`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from wat_pipeline.results import Frame
from wat_pipeline.thinking.question import MAX_HITS, Question, check_text
from wat_pipeline.times import check_window, format_time
from wat_services.cli import options as flag
from wat_services.cli.output import note, print_json, printable, progress, save_frames

if TYPE_CHECKING:
    from wat_pipeline import Watcher

Target = Annotated[str, typer.Argument(metavar="TARGET", help="A video, a picture or a folder of pictures.")]


def ask(
    target: Target,
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    option: Annotated[list[str] | None, typer.Option(help="A possible answer. Give two or more.")] = None,
    at: flag.At = None,
    since: flag.Since = None,
    until: flag.Until = None,
    save: flag.Save = None,
    json: flag.Json = False,
    profile: flag.Profile = None,
    capacity: flag.Capacity = None,
    model: flag.Model = None,
    api_url: flag.ApiUrl = None,
    device: flag.Device = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Answer a question, and cite the frames that the answer rests on."""
    Question(question, option or ())
    until = _window_end(since, until, at)
    settings = {"profile": profile, "capacity": capacity, "model": model, "api_url": api_url, "device": device}
    watcher, stream = _watch(target, at, save, config, data_dir=data_dir, **settings)

    def show(piece: str) -> None:
        if not json:
            print(printable(piece, lines=True), end="", flush=True)

    answer = watcher.ask(stream, question, option, since=since, until=until, on_text=show)
    evidence = _cite(answer.evidence, target, save)
    if json:
        print_json({"text": answer.text, "choice": answer.choice, "evidence": evidence, "as_of": answer.as_of})
    else:
        print("\nEvidence:", ", ".join(format_time(frame.time) for frame in answer.evidence))


def search(
    target: Target,
    phrase: Annotated[str, typer.Argument(metavar="PHRASE")],
    limit: Annotated[int, typer.Option(min=1, max=MAX_HITS, metavar="N", help="How many frames to list.")] = 5,
    at: flag.At = None,
    since: flag.Since = None,
    until: flag.Until = None,
    save: flag.Save = None,
    json: flag.Json = False,
    profile: flag.Profile = None,
    capacity: flag.Capacity = None,
    model: flag.Model = None,
    device: flag.Device = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """List the frames that match a phrase, best first."""
    check_text(phrase, "phrase")
    until = _window_end(since, until, at)
    settings = {"profile": profile, "capacity": capacity, "model": model, "device": device}
    watcher, stream = _watch(target, at, save, config, data_dir=data_dir, **settings)

    hits = watcher.search(phrase, [stream], limit, since=since, until=until)
    cited = _cite(hits, target, save)
    if json:
        print_json({"hits": [{**frame, "score": hit.score} for frame, hit in zip(cited, hits, strict=True)]})
        return
    for hit in hits:
        print(f"{format_time(hit.time):>8}  {hit.score:.3f}")
    if not hits:
        note("Memory has no frame in that window.")


def _window_end(since: float | None, until: float | None, at: float | None) -> float | None:
    end = min((time for time in (until, at) if time is not None), default=None)
    check_window(since, end)
    return end


def _watch(
    target: str, at: float | None, save: Path | None, config: Path | None, **given: Any
) -> tuple["Watcher", str]:
    from wat_pipeline.settings import load_settings
    from wat_pipeline.sources.files import open_source

    # All that can be refused is refused here, before the seconds that torch takes to import.
    settings = load_settings(config, **given)
    source = open_source(target)
    if save:
        save.mkdir(parents=True, exist_ok=True)

    from wat_pipeline import Watcher
    from wat_services.cli.file_memory import remember

    given["data_dir"] = settings.data_dir / "files"
    watcher = Watcher(config=config, **given)
    with progress(f"Watching {source.path.name}") as advance:
        stream, watched = remember(watcher, source.path, at, advance)
    if watched.unreadable:
        note(f"Skipped {watched.unreadable} unreadable frame(s). `wat doctor` on the same path lists them.")
    return watcher, stream


def _cite(frames: Sequence[Frame], target: str, save: Path | None) -> list[dict[str, object]]:
    cited: list[dict[str, object]] = [{"stream": target, "time": f.time, "until": f.until} for f in frames]
    if save:
        for citation, path in zip(cited, save_frames(frames, save, Path(target).resolve().stem), strict=True):
            citation["file"] = str(path)
    return cited
