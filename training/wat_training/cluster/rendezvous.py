"""How the workers find each other. Torch's own way listens on every interface, even on one machine."""

import ipaddress
import os
import socket
import tempfile
from datetime import timedelta
from pathlib import Path
from typing import Any

import ray
import torch.distributed as dist
from ray.train.backend import Backend
from ray.train.torch import TorchConfig

_PATIENCE = timedelta(hours=12)  # One worker may watch for far longer than another. Ray notices the dead by itself.


def torch_config() -> TorchConfig:
    is_local = ipaddress.ip_address(ray.util.get_node_ip_address()).is_loopback
    return (_LoopbackConfig if is_local else TorchConfig)(timeout_s=int(_PATIENCE.total_seconds()))


def join(meeting_place: Path, rank: int, size: int, backend: str = "gloo") -> None:
    """Meet through a file, and talk over loopback."""
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = loopback
    dist.init_process_group(backend, meeting_place.as_uri(), _PATIENCE, size, rank)


class _LoopbackBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="wat-")
        place, size = Path(self._folder.name) / "rendezvous", len(worker_group)
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        ray.get([worker_group.execute_single_async(rank, join, place, rank, size, backend) for rank in range(size)])

    def on_shutdown(self, worker_group: Any, backend_config: Any) -> None:
        self._folder.cleanup()


class _LoopbackConfig(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _LoopbackBackend
