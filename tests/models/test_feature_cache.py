import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from wat_pipeline.models.feature_cache import FeatureCache
from wat_pipeline.models.vlm import Features

CPU = torch.device("cpu")
ACCELERATOR = torch.accelerator.current_accelerator(check_available=True)


def features(value, size=100):
    return Features(torch.full((size,), value, dtype=torch.uint8), (1, size))


def two_tiers(device=CPU):
    cache = FeatureCache(device, 200, 300)
    cache.on_device.budget_bytes = 200  # On a CPU there is normally only the host's tier.
    return cache


def values(tier):
    return [int(item.tokens[0]) for item in tier.items.values()]


@pytest.mark.parametrize("device", [CPU, *filter(None, [ACCELERATOR])], ids=str)
def test_features_move_from_device_to_host_to_nothing_and_back_on_use(device):
    cache = two_tiers(device)
    for value in range(6):
        cache.put(bytes([value]), features(value))
    assert (values(cache.on_device), values(cache.on_host), cache.get(b"\0")) == ([4, 5], [1, 2, 3], None)
    assert cache.get(b"\1").tokens[0] == 1
    assert (values(cache.on_device), values(cache.on_host)) == ([5, 1], [2, 3, 4])
    assert {item.tokens.device.type for item in cache.on_device.items.values()} == {device.type}
    assert {item.tokens.device for item in cache.on_host.items.values()} == {CPU}


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 8), st.integers(1, 400))))
def test_budgets_always_hold(operations):
    cache = two_tiers()
    for is_put, value, size in operations:
        if is_put:
            cache.put(bytes([value]), features(value, size))
        elif found := cache.get(bytes([value])):
            assert found.tokens[0] == value
        for tier in (cache.on_device, cache.on_host):
            assert sum(item.tokens.nbytes for item in tier.items.values()) == tier.used_bytes <= tier.budget_bytes


def test_pinned_features_last_as_long_as_their_holder():
    cache = FeatureCache(CPU, 0, 0)
    pin = cache.pin(b"jpeg", features(7))
    assert cache.get(b"jpeg").tokens[0] == 7
    del pin
    assert cache.get(b"jpeg") is None
