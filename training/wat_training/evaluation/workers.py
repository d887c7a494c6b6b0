"""Spreads sittings over Ray actors, each an examiner with its own models. Ray must be running."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

import ray
from ray.exceptions import OutOfMemoryError, RayActorError, RayTaskError

from wat_pipeline.errors import ModelError, WatError
from wat_pipeline.settings import Settings
from wat_training.evaluation.examiner import Examiner, Trial
from wat_training.evaluation.queries import Reply
from wat_training.evaluation.sittings import Sitting, Transcript

_DIED = "The worker died on this video, twice."


class _Worker:
    """Makes its examiner in a call, from which Ray passes errors on as they are."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._examiner: Examiner | None = None

    def examine(self, sitting: Sitting) -> Transcript:
        self._examiner = self._examiner or Examiner(self._trial)
        return self._examiner.examine(sitting)


def examine_on_ray(trial: Trial, sittings: Sequence[Sitting], workers: int) -> Iterator[tuple[Sitting, Transcript]]:
    """In the order that they finish. A worker gets work once it has started, so the run needs room for only one."""
    workers = min(workers, len(sittings))
    actor: Any = ray.remote(_Worker).options(**_share(trial.settings, workers))
    waiting, retried = deque(sittings), set[Sitting]()
    calls: dict[Any, tuple[Any, Sitting | None]] = {}

    def start_worker() -> None:
        worker = actor.remote(trial)
        calls[worker.__ray_ready__.remote()] = worker, None

    for _ in range(workers):
        start_worker()
    try:
        while waiting or any(sitting for _, sitting in calls.values()):
            (call,), _ = ray.wait(list(calls))
            worker, sitting = calls.pop(call)
            try:
                transcript = _result(call)
            except (RayActorError, OutOfMemoryError):
                if sitting is None:
                    raise ModelError("A worker could not start. Does every node of the cluster have WAT?") from None
                start_worker()
                if sitting in retried:
                    yield sitting, Transcript(replies=[Reply(problem=_DIED)] * len(sitting.queries))
                else:
                    retried.add(sitting)
                    waiting.append(sitting)
                continue
            if sitting:
                yield sitting, transcript
            if waiting:
                sitting = waiting.popleft()
                calls[worker.examine.remote(sitting)] = worker, sitting
            else:
                ray.kill(worker)
    finally:
        for worker, _ in calls.values():
            ray.kill(worker)


def _result(call: Any) -> Any:
    try:
        return ray.get(call)
    except RayTaskError as error:
        if isinstance(error.cause, WatError):
            raise error.cause from None
        raise


def _share(settings: Settings, workers: int) -> dict[str, int]:
    """A GPU each where there are any, and cores, which set torch's threads."""
    has, cpus = ray.cluster_resources(), settings.model_cpus or 1
    wants_gpu = settings.device.startswith("cuda") if settings.device else "GPU" in has
    if settings.ray_address is None:  # It is there for this run. On another cluster, a whole node may never be free.
        if wants_gpu and "GPU" not in has:
            raise ModelError(f"The device {settings.device!r} is not available: Ray finds no GPU on this machine.")
        cpus = max(int(has["CPU"] // workers), 1)
    return {"num_gpus": int(wants_gpu), "num_cpus": cpus}
