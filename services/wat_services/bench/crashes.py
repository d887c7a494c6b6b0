"""Kills a busy server at random moments, and looks at what its next start finds."""

import random
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from tqdm import tqdm

from wat_protos.v1 import wat_pb2 as pb
from wat_services.bench.footage import EPOCH, write_stills
from wat_services.bench.server import running_server
from wat_services.client import Client, UnavailableError
from wat_training.evaluation.shots import Shot
from wat_training.report import Row, Spread

_LIFE_S = (1.0, 7.0)
_PAUSE_S = 0.1


def crashes(folder: Path, shots: Sequence[Shot], kills: int) -> Row:
    """`shots` must each differ from the one before, so that every one of them belongs in memory."""
    folder.mkdir()
    arguments = [f"camera={write_stills(folder / 'camera', shots)}", "--disk-budget", "10GB"]
    chance, seconds = random.Random(0), count()
    acknowledged: set[float] = set()
    missing: set[float] = set()
    lost_s: list[float] = []
    unopened, life = 0, (0.0, 0.0)

    def publish(client: Client) -> None:
        with suppress(UnavailableError):
            while True:
                second = next(seconds)
                client.add_frames("sent", [(shots[second % len(shots)].jpeg, EPOCH + second)])
                acknowledged.add(EPOCH + second)
                time.sleep(_PAUSE_S)

    for start in tqdm(range(kills + 1), "Killing", disable=None, leave=False):
        with running_server(folder / "data", arguments) as server:
            client, began = server.client, time.time()
            unopened += any(stream.status.problem for stream in client.list_streams().streams)
            if acknowledged:
                missing |= acknowledged - {part.time for part in client.export("sent") if isinstance(part, pb.Frame)}
            if start:
                parts = client.export("camera", since=life[0], until=life[1])
                lost_s.append(life[1] - max((p.until for p in parts if isinstance(p, pb.Frame)), default=life[0]))
            if start == kills:
                break
            publisher = threading.Thread(target=publish, args=[client])
            publisher.start()
            time.sleep(chance.uniform(*_LIFE_S))
            server.process.kill()
            life = began, time.time()
            publisher.join()
    return {
        "kills": kills,
        "starts with a stream that did not open": unopened,
        "acknowledged frames": len(acknowledged),
        "of them missing": len(missing),
        "seconds of the live camera lost": Spread.of(lost_s),
    }
