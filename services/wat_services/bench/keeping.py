"""Measures a keeper by itself, in a process of its own, with an encoder that costs nothing."""

import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from typing import Any, TypeVar

import numpy as np
import psutil
import torch
from kafka import KafkaConsumer, TopicPartition
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from wat_pipeline.models.pixels import decode
from wat_pipeline.settings import Settings, load_settings
from wat_pipeline.sources.jpegs import encode
from wat_pipeline.sources.pictures import open_still
from wat_pipeline.watching.describers import Description
from wat_pipeline.watching.focus import NO_FOCUS, Focus
from wat_pipeline.watching.gate import THUMBNAIL_SIZE
from wat_pipeline.watching.keeper import Keeper
from wat_pipeline.watching.lookout import Sighting
from wat_services.bench.footage import EPOCH, idle_camera
from wat_services.broker.connection import client_options
from wat_services.broker.records import CAPTURED_AT, Record, write_time
from wat_services.broker.sender import Sender
from wat_services.fleet.directory import Directory
from wat_services.fleet.keeping.node import KeeperNode
from wat_services.logs import configure_logs
from wat_training.clips import Clip
from wat_training.report import Row, Spread

Result = TypeVar("Result")
Place = Callable[[str], dict[str, Any]]
"""Gives the settings of a fleet that has this name."""

_ENTRIES, _WIDTH = 768, 768
_CAMERAS, _SECONDS = 8, 20
_CPU = torch.device("cpu")


class _RandomDescriber:
    tag = "random"

    def describe(self, jpegs: Sequence[bytes], focus: Sequence[Focus]) -> list[Description]:
        return [Description(vector) for vector in normalize(torch.randn(len(jpegs), _WIDTH))]

    def embed(self, text: str) -> Tensor:
        return normalize(torch.randn(_WIDTH), dim=0)


def unchanged(place: Place, clips: Sequence[Clip], frames: int, repeats: int) -> list[Row]:
    scene, noise = np.asarray(decode([clips[0].frames[0][1]])[0].resize((1280, 720))), np.random.default_rng(0)
    grainy = [(scene + noise.normal(0, 4, scene.shape)).clip(0, 255).astype(np.uint8) for _ in range(16)]
    pictures, seconds = [encode(Image.fromarray(picture)) for picture in grainy], frames // _CAMERAS
    bare, kept = [], []
    for turn in range(repeats):
        _fill(settings := load_settings(**place(f"unchanged-{turn}")), _CAMERAS)
        _publish(settings, _CAMERAS, [pictures[second % len(pictures)] for second in range(seconds)])
        bare.append(_apart(_consume, settings, _CAMERAS * seconds))
        kept.append(_apart(_keep, settings, _CAMERAS * seconds))
    loop, keeper = Spread.of(bare), Spread.of(kept)
    return [{"consume and thumbnail": loop, "a keeper": keeper, "ratio": keeper.median / loop.median}]


def crowded(place: Place, clips: Sequence[Clip], streams: int) -> list[Row]:
    pictures = [shot.jpeg for shot in idle_camera(clips, _SECONDS + 8)[8:]]  # A tenth of them are new.
    rows: list[Row] = []
    for count in (streams // 10, streams):
        settings = load_settings(**place(f"crowded-{count}"), capacity=_ENTRIES, max_streams=count)
        _fill(settings, count)
        ram, cpu_s = _apart(_hold, settings, count, pictures)
        rows.append({"streams": count, "RAM, GB": ram / 1e9, "CPU per frame, ms": 1e3 * cpu_s / (count * _SECONDS)})
    return rows


def _apart(work: Callable[..., Result], *arguments: Any) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(work, *arguments).result()


def _publish(settings: Settings, streams: int, pictures: Sequence[bytes]) -> None:
    with closing(Sender(settings, patience_s=120)) as sender:
        for second, picture in enumerate(pictures):
            headers = {CAPTURED_AT: write_time(EPOCH + second)}
            sender.deliver([Record(b"%d" % stream, picture, headers) for stream in range(streams)])


def _fill(settings: Settings, streams: int) -> None:
    """With the smallest of JPEGs, since a keeper holds none in RAM."""
    directory, describer, jpeg = Directory(settings), _RandomDescriber(), encode(Image.new("L", (8, 8)))
    sightings = [Sighting(EPOCH - _ENTRIES + second, False, jpeg) for second in range(_ENTRIES)]
    descriptions = describer.describe([jpeg] * _ENTRIES, [NO_FOCUS] * _ENTRIES)

    def fill(name: str) -> None:
        keeper = Keeper(name, directory.store_of(name), settings, describer, _CPU)
        keeper.remember(sightings, iter(descriptions), keeper.lookout)
        keeper.save()

    with ThreadPoolExecutor(2) as fillers:
        list(fillers.map(fill, map(str, range(streams))))


def _consume(settings: Settings, frames: int) -> float:
    with closing(
        KafkaConsumer(**client_options(settings), auto_offset_reset="earliest", metrics_enabled=False)
    ) as consumer:
        consumer.assign([TopicPartition(settings.kafka_topic, n) for n in range(settings.kafka_partitions)])
        next(consumer)
        started = time.perf_counter()
        for _ in range(frames - 1):
            open_still(next(consumer).value, "a frame").thumbnail(THUMBNAIL_SIZE)
        return (frames - 1) / (time.perf_counter() - started)


def _keep(settings: Settings, frames: int) -> float:
    node = _start(settings)
    first, started = _await_frames(node, 1), time.perf_counter()
    _await_frames(node, frames)
    seconds = time.perf_counter() - started
    node.stop()
    return (frames - first) / seconds


def _hold(settings: Settings, streams: int, pictures: Sequence[bytes]) -> tuple[int, float]:
    """The process's RAM, and its CPU time for the frames and a checkpoint. Another process publishes them."""
    node = _start(settings)
    while sum(resident.is_open for resident, _ in node.holdings.residents()) < streams:
        time.sleep(0.2)
    started = time.process_time()
    _apart(_publish, settings, streams, pictures)
    _await_frames(node, streams * len(pictures))
    ram = psutil.Process().memory_info().rss
    node.stop()
    return ram, time.process_time() - started


def _start(settings: Settings) -> KeeperNode:
    configure_logs()
    torch.set_num_threads(1)
    return KeeperNode(settings, _RandomDescriber(), _CPU, "127.0.0.1")


def _await_frames(node: KeeperNode, records: int) -> int:
    while (applied := sum(held.next_offset for held in list(node.holdings.partitions.values()))) < records:
        time.sleep(0.01)
    return applied
