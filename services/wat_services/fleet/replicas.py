"""The four services as Ray Serve runs them. Each imports its own libraries, so none pays for another's."""

import asyncio
import contextvars
import os
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, aclosing
from datetime import tzinfo
from functools import partial
from itertools import chain
from typing import Any, TypeVar

import numpy as np
import ray
from numpy.typing import NDArray
from ray import serve

from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Frame
from wat_pipeline.settings import Settings
from wat_pipeline.thinking.question import Question
from wat_pipeline.times import Window
from wat_pipeline.tracing import tracer
from wat_services import telemetry
from wat_services.answering import relay
from wat_services.fleet.cluster import before_sigterm_exit, confine_replica
from wat_services.fleet.dispatch import joining
from wat_services.fleet.handles import Handle
from wat_services.gateway.engine import Concluded, Step
from wat_services.statuses import UnavailableError

Result = TypeVar("Result")
Carrier = dict[str, str]
Pictures = list[tuple[bytes, bytes]]
"""Each JPEG with its focus."""


class Replica:
    """Make it on its event loop."""

    def __init__(self, settings: Settings, metrics_listen: str | None = None) -> None:
        confine_replica()
        self._exits, self._loop = ExitStack(), asyncio.get_running_loop()
        self._exits.enter_context(telemetry.exporting(settings.model_copy(update={"metrics_listen": metrics_listen})))
        before_sigterm_exit(lambda: asyncio.run_coroutine_threadsafe(self._finish(), self._loop).result())

    async def __del__(self) -> None:
        """Serve calls this once the replica's requests have finished."""
        await self._finish()

    async def _finish(self) -> None:
        await asyncio.to_thread(self._exits.close)


class _ModelReplica(Replica):
    def __init__(self, settings: Settings, threads: int = 1) -> None:
        super().__init__(settings)
        # Replicas share cores. Threads that spin for long, waiting on one that has lost its core, slow all to a crawl.
        os.environ.setdefault("GOMP_SPINCOUNT", "5000")
        import torch

        from wat_pipeline.models.models import Models
        from wat_pipeline.watching.describers import describer_for

        cores = settings.model_cpus or os.cpu_count() or 1
        self._worker = ThreadPoolExecutor(threads, "model", initializer=torch.set_num_threads, initargs=(cores,))
        self._is_finishing = False
        self._models = Models(settings)
        self._describer = describer_for(profile_for(settings), self._models)

    async def _run(self, job: Callable[[], Result]) -> Result:
        if self._is_finishing:
            raise UnavailableError("A replica is stopping. Try again.")
        return await asyncio.wrap_future(self._worker.submit(contextvars.copy_context().run, job))

    async def _finish(self) -> None:
        self._is_finishing = True
        await asyncio.to_thread(self._worker.shutdown)
        await asyncio.sleep(1)  # For the last results to be sent.
        await super()._finish()


class Encoder(_ModelReplica):
    async def __init__(self, settings: Settings) -> None:  # type: ignore[misc]
        super().__init__(settings)
        import torch

        from wat_pipeline.thinking.finder import Finder
        from wat_pipeline.watching.describers import warm_up

        self._finder = Finder(settings, self._describer.embed, torch.device("cpu"))
        # A question's words wait for the batch under way, and on a CPU a larger one is no faster.
        self._batch = settings.encoder_batch or (8 if self._models.hardware.device.type == "cpu" else 128)
        await self._run(partial(warm_up, self._describer))
        await self._run(partial(self._describer.embed, "ready"))

    def tag(self) -> str:
        return self._describer.tag

    async def describe(self, pictures: Pictures, carrier: Carrier) -> NDArray[np.float32]:
        with joining(carrier), tracer.start_as_current_span("describe"):
            vectors: NDArray[np.float32] = await self._describe_together(pictures)
            return vectors

    async def embed(self, text: str, carrier: Carrier) -> NDArray[np.float32]:
        with joining(carrier), tracer.start_as_current_span("embed"):
            return await self._run(lambda: self._describer.embed(text).cpu().numpy())

    async def embed_for_search(self, phrase: str, carrier: Carrier) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """The vector for keepers, and the one for the index, which knows no stream's short-term memory."""

        def embed() -> tuple[NDArray[np.float32], NDArray[np.float32]]:
            vector = self._finder.embed(phrase)
            return vector.numpy(), self._finder.fusion(len(vector)).translate(vector).detach().numpy()

        with joining(carrier), tracer.start_as_current_span("embed"):
            return await self._run(embed)

    @serve.batch(max_batch_size=8, batch_wait_timeout_s=0)
    async def _describe_together(self, requests: list[Pictures]) -> list[NDArray[np.float32]]:
        pictures = list(chain.from_iterable(requests))
        batches = [pictures[at : at + self._batch] for at in range(0, len(pictures), self._batch)]
        vectors = np.concatenate([await self._run(partial(self._describe, batch)) for batch in batches])
        return np.split(vectors, np.cumsum([len(request) for request in requests[:-1]], dtype=int))

    def _describe(self, pictures: Pictures) -> NDArray[np.float32]:
        import torch

        jpegs, focus = [jpeg for jpeg, _ in pictures], [np.frombuffer(bits, np.uint8) for _, bits in pictures]
        return torch.stack([each.descriptor for each in self._describer.describe(jpegs, focus)]).cpu().numpy()


class Reasoner(_ModelReplica):
    async def __init__(self, settings: Settings) -> None:  # type: ignore[misc]
        super().__init__(settings, threads=settings.max_questions if settings.api_url else 1)
        from wat_pipeline.thinking.thinker import Thinker

        self._thinker = Thinker(settings, self._models, self._describer)
        await self._run(self._thinker.load)

    def usual_frames(self) -> int:
        return self._thinker.usual_frames

    async def answer(
        self, question: Question, frames: Sequence[Frame], zone: tzinfo, carrier: Carrier
    ) -> AsyncGenerator[Step]:
        def think(send: Callable[[Step], None]) -> Step:
            with joining(carrier):
                return Concluded(*self._thinker.answer(question, frames, send, zone))

        async with aclosing(relay(think, self._run)) as steps:
            async for step in steps:
                yield step

    def clear_features(self) -> None:
        self._models.feature_cache.clear()

    def lookups(self) -> dict[str, int]:
        return dict(self._models.feature_cache.lookups)


class Retriever(Replica):
    async def __init__(self, settings: Settings, number: int, encoder: Handle) -> None:  # type: ignore[misc]
        super().__init__(settings)
        from wat_pipeline.retrieval.index import FrameIndex
        from wat_services.fleet.directory import Directory
        from wat_services.fleet.shard import Shard

        index = FrameIndex(gpu=settings.retriever_gpus > 0)
        self._shard = Shard(Directory(settings), index, await encoder.tag.remote(), number, settings.retrievers)
        self._following = asyncio.create_task(self._shard.follow())

    async def search(
        self,
        vector: NDArray[np.float32],
        limit: int,
        streams: dict[int, Sequence[str]],
        window: Window,
        carrier: Carrier,
    ) -> tuple[list[tuple[str, int, float]], list[str]]:
        with joining(carrier), tracer.start_as_current_span("retrieve"):
            return await self._shard.search(vector, limit, streams, window)

    def check_health(self) -> None:
        if self._following.done():
            self._following.result()


class Keeper(Replica):
    async def __init__(self, settings: Settings, encoder: Handle, *alongside: Any) -> None:  # type: ignore[misc]
        """Serve runs only what an application's root refers to, and a keeper may be that root."""
        super().__init__(settings)
        import torch

        from wat_services.fleet.keeping.node import KeeperNode
        from wat_services.fleet.remote_describer import RemoteDescriber

        torch.set_num_threads(1)
        describer = RemoteDescriber(encoder, await encoder.tag.remote())
        device = torch.device("cuda" if settings.keeper_gpus else "cpu")
        node = await asyncio.to_thread(KeeperNode, settings, describer, device, ray.util.get_node_ip_address())
        self._exits.callback(node.stop)
        self._exits.callback(describer.give_up_soon)

    async def retire(self) -> None:
        """Checkpoint and leave the group, while the encoders still run."""
        await self._finish()
