"""Brings the first worker's progress to the machine that started the run, as a bar and as TensorBoard logs."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from ray.util.queue import Queue
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from wat_training.outcome import Outcome

_MOST_WAITING = 1000


@dataclass(frozen=True)
class Progress:
    task: str
    done: int
    total: int
    losses: dict[str, float] = field(default_factory=dict)


@contextmanager
def showing_progress(logs: Path) -> Iterator[Queue]:
    queue = Queue(_MOST_WAITING, actor_options={"num_cpus": 0})
    reader = threading.Thread(target=_show, args=(queue, SummaryWriter(logs)), daemon=True)
    reader.start()
    try:
        yield queue
    finally:
        queue.put(None)
        reader.join()
        queue.shutdown()


def log_validation(logs: Path, outcome: Outcome) -> None:
    with SummaryWriter(logs, filename_suffix=".validation") as writer:
        for step, measures in ((0, outcome.before), (outcome.steps, outcome.after)):
            if measures.found.total:
                writer.add_scalar("validation/found", measures.found.count / measures.found.total, step)
            if measures.answer_loss is not None:
                writer.add_scalar("validation/answer_loss", measures.answer_loss, step)


def _show(queue: Queue, writer: SummaryWriter) -> None:
    # A job's log gets the bar too, once a minute: it is the only sign of life in a run of days.
    with writer, tqdm(desc="Starting", leave=False, mininterval=0.1 if sys.stderr.isatty() else 60, delay=1) as bar:
        for progress in iter(queue.get, None):
            bar.set_postfix(progress.losses, refresh=False)
            if progress.task != bar.desc:
                bar.desc = progress.task
                bar.reset(progress.total)
            bar.update(progress.done - bar.n)
            for name, loss in progress.losses.items():
                writer.add_scalar(f"loss/{name}", loss, progress.done)
