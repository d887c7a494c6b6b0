"""One keeper in this process, on a real broker and object store. It is quick, and needs no Ray."""

import asyncio
from contextlib import closing

import pytest
import torch
from kafka import KafkaConsumer, KafkaProducer, TopicPartition

from programs import eventually
from wat_pipeline.settings import load_settings
from wat_pipeline.storage.format import StreamState
from wat_pipeline.watching.describers import SiglipDescriber
from wat_services.fleet.directory import Directory
from wat_services.fleet.keepers import Keepers
from wat_services.fleet.keeping.node import KeeperNode


class Rig:
    def __init__(self, settings, describer):
        self.settings, self.directory = settings, Directory(settings)
        self._describer, self.node = describer, None
        self.producer = KafkaProducer(bootstrap_servers=settings.kafka, max_request_size=2**23)

    def start(self):
        self.node = KeeperNode(self.settings, self._describer, torch.device("cpu"), "127.0.0.1")
        eventually(lambda: len(self.node.holdings.partitions) == self.settings.kafka_partitions)
        return self

    def stop(self):
        self.node = self.node and self.node.stop()

    def close(self):
        self.stop()
        self.producer.close()

    def send(self, key, value, time=None, partition=None, **headers):
        headers |= {} if time is None else {"captured_at_ms": b"%d" % (1000 * time)}
        key = key.encode() if isinstance(key, str) else key
        return self.producer.send(self.settings.kafka_topic, value, key, list(headers.items()), partition).get(30)

    def call(self, stream, request):
        async def call():
            return await Keepers(self.directory).call(self.directory.homes.refresh().partitions[stream], request)

        return asyncio.run(call())

    def read(self, stream, reader):
        eventually(lambda: stream in self.directory.homes.refresh().partitions)
        with self.node.holdings.home_of(stream).resident(stream).reading() as keeper:
            return reader(keeper)

    def state(self, stream) -> StreamState:
        return self.read(stream, lambda keeper: keeper.state.model_copy(deep=True))

    def spans(self, stream, origin=0):
        rows = self.read(stream, lambda keeper: keeper.memory.entries.rows.copy())
        return [(time - origin, until - origin) for time, until in rows[["time", "until"]].tolist()]

    def records(self, topic):
        with closing(KafkaConsumer(bootstrap_servers=self.settings.kafka, auto_offset_reset="earliest")) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic)]
            consumer.assign(partitions)
            count, found = sum(consumer.end_offsets(partitions).values()), []
            while len(found) < count:
                found += [record for records in consumer.poll(1000).values() for record in records]
            return found


@pytest.fixture
def open_rig(new_fleet, tiny_settings, tiny_models):
    rigs = []

    def open_rig(**settings):
        rigs.append(Rig(load_settings(**{**tiny_settings, **new_fleet(), **settings}), SiglipDescriber(tiny_models)))
        return rigs[-1]

    yield open_rig
    for rig in rigs:
        rig.close()


@pytest.fixture
def rig(open_rig):
    return open_rig().start()
