"""Keeps frames' features: on the accelerator, then in host memory, then not at all."""

import hashlib
import threading
from collections import Counter, OrderedDict
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import torch

from wat_pipeline.models.vlm import Features


@dataclass
class Tier:
    """Least recently used first."""

    device: torch.device
    budget_bytes: int
    used_bytes: int = 0
    dropped: int = 0
    items: OrderedDict[bytes, Features] = field(default_factory=OrderedDict)

    def take(self, key: bytes) -> Features | None:
        if features := self.items.pop(key, None):
            self.used_bytes -= features.tokens.nbytes
        return features

    def put(self, key: bytes, features: Features) -> list[tuple[bytes, Features]]:
        """Add an item, and return those that no longer fit."""
        self.items[key] = replace(features, tokens=features.tokens.to(self.device))
        self.used_bytes += features.tokens.nbytes
        overflow = []
        while self.used_bytes > self.budget_bytes:
            overflow.append(self.items.popitem(last=False))
            self.used_bytes -= overflow[-1][1].tokens.nbytes
        self.dropped += len(overflow)
        return overflow


class FeatureCache:
    """Keyed by a JPEG's content, so nothing in it can go stale."""

    def __init__(self, device: torch.device, device_bytes: int, host_bytes: int) -> None:
        self.on_device = Tier(device, 0 if device.type == "cpu" else device_bytes)
        self.on_host = Tier(torch.device("cpu"), host_bytes)
        self._pinned: WeakValueDictionary[bytes, Features] = WeakValueDictionary()
        self.lookups: Counter[str] = Counter()
        self._lock = threading.Lock()

    def get(self, jpeg: bytes) -> Features | None:
        key = _key(jpeg)
        with self._lock:
            if features := self._take(key) or self._pinned.get(key):
                self._put(key, features)
            self.lookups["hit" if features else "miss"] += 1
            return features

    def put(self, jpeg: bytes, features: Features) -> None:
        key = _key(jpeg)
        with self._lock:
            self._take(key)
            self._put(key, features)

    def pin(self, jpeg: bytes, features: Features) -> Features:
        """Keep the features in host memory, outside the budgets, while the returned object lives."""
        with self._lock:
            return self._pinned.setdefault(_key(jpeg), replace(features, tokens=features.tokens.cpu()))

    def discard(self, jpeg: bytes) -> None:
        with self._lock:
            self._take(_key(jpeg))

    def clear(self) -> None:
        """Drop all that is not pinned."""
        with self._lock:
            for key in [*self.on_device.items, *self.on_host.items]:
                self._take(key)

    def _take(self, key: bytes) -> Features | None:
        return self.on_device.take(key) or self.on_host.take(key)

    def _put(self, key: bytes, features: Features) -> None:
        for demoted in self.on_device.put(key, features):
            self.on_host.put(*demoted)


def _key(jpeg: bytes) -> bytes:
    return hashlib.sha256(jpeg).digest()
