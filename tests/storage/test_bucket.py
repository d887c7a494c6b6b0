"""Writers with no lock between them, on a real object store."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from pydantic import BaseModel

import media
from wat_pipeline.settings import load_settings
from wat_pipeline.sources.pictures import Sample, open_still
from wat_pipeline.storage.bucket import Bucket
from wat_pipeline.storage.documents import Document
from wat_pipeline.storage.store import MissingObjectError, OvertakenError
from wat_pipeline.watching import retention
from wat_pipeline.watching.keeper import Keeper

pytestmark = pytest.mark.fleet

_PREFIXES = itertools.count()


class Numbers(BaseModel):
    values: list[int] = []


@pytest.fixture
def bucket(s3):
    return Bucket(load_settings(**s3)) / f"bucket test é+{next(_PREFIXES)}"


def test_objects_are_created_once_and_read_by_range(bucket):
    bucket.create("a", b"0123456789")
    bucket.create("a", b"0123456789")
    (bucket / "part").create("b", b"")
    with pytest.raises(OvertakenError):
        bucket.create("a", b"other")
    assert (bucket.names(), bucket.read("a", 2, 3), bucket.read("a", 8)) == (["a", "part"], b"234", b"89")
    bucket.delete("a")
    with pytest.raises(MissingObjectError):
        bucket.read("a")


def test_racing_changes_to_a_document_each_count_once(bucket):
    def append(number):
        Document(bucket, Numbers).change(lambda numbers: numbers.values.append(number))

    with ThreadPoolExecutor(6) as writers:
        list(writers.map(append, range(30)))
    assert sorted(Document(bucket, Numbers).get().values) == list(range(30))


def test_a_slow_writer_is_not_fooled_by_a_freed_number(bucket):
    slow, quick = Document(bucket, Numbers), Document(bucket, Numbers)

    def dawdle(numbers):
        while len(quick.get().values) < 3:
            quick.change(lambda others: others.values.append(0))
        numbers.values.append(1)

    assert slow.change(dawdle).values == quick.refresh().values == [0, 0, 0, 1]
    assert len(bucket.names()) == 1


@pytest.mark.parametrize("later_checkpoints", [1, 2, 20])
def test_a_writer_that_has_been_replaced_harms_nothing_and_leaves_nothing(bucket, watcher, later_checkpoints):
    def open_keeper():
        return Keeper("door", bucket, watcher.settings, watcher.describer, torch.device("cpu"))

    def add(keeper, times):
        keeper.add(Sample(time, open_still(picture, "")) for picture, time in media.busy(times))

    frozen = open_keeper()
    add(frozen, [0])
    frozen.save()
    add(frozen, [1])
    successor = open_keeper()
    add(successor, [1, 2])
    retention.forget(successor, 1, 1)
    for time in range(3, 2 + later_checkpoints):
        add(successor, [time])
        successor.save()
    before = bucket.names()
    with pytest.raises(OvertakenError):
        frozen.save()
    assert bucket.names() == before
    assert open_keeper().frames(successor.memory.entries.rows) == successor.frames(successor.memory.entries.rows)
