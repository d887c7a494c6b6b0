"""Creates the fleet's two topics, and checks one that was made by someone else."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from kafka import KafkaAdminClient
from kafka.admin import ConfigResource, ConfigResourceType
from kafka.errors import TopicAlreadyExistsError

from wat_pipeline.errors import InputError
from wat_pipeline.settings import Settings
from wat_services.broker.connection import client_options, kafka_errors
from wat_services.broker.records import MAX_RECORD_BYTES

_LONGEST_SEGMENT_S = 3600
_CLEANING_S = 360  # By default a broker looks for old segments every five minutes, and unlinks them after one more.


@dataclass(frozen=True)
class Topic:
    id: str
    """New whenever the topic is, as its offsets are."""
    partitions: int
    longest_life_s: float
    """Of any record in it, or among its dead letters."""


def dead_letter_topic(settings: Settings) -> str:
    return f"{settings.kafka_topic}.dead"


def open_topics(settings: Settings, least_partitions: int = 1) -> Topic:
    """Create whichever is missing, and describe the frames topic."""
    frames, dead = settings.kafka_topic, dead_letter_topic(settings)
    with _admin(settings) as admin:
        existing = admin.list_topics()
        for name, partitions in ((frames, max(settings.kafka_partitions, least_partitions)), (dead, 1)):
            if name not in existing:
                with suppress(TopicAlreadyExistsError):
                    admin.create_topics({name: {"num_partitions": partitions, "configs": _limits(settings)}})
                admin.wait_for_topics([name])
        (described,) = admin.describe_topics([frames])
        resources = [ConfigResource(ConfigResourceType.TOPIC, name) for name in (frames, dead)]
        found = admin.describe_configs(resources, config_filter="all")["topic"]
    configs = {name: {key: config["value"] for key, config in found[name].items()} for name in (frames, dead)}
    _check(frames, configs[frames])
    if (partitions := len(described["partitions"])) < least_partitions:
        raise InputError(f"The topic {frames} has {partitions} partitions, but streams live in {least_partitions}.")
    return Topic(str(described["topic_id"]), partitions, max(map(_longest_life_s, configs.values())))


@contextmanager
def _admin(settings: Settings) -> Iterator[Any]:
    with kafka_errors(settings), closing(KafkaAdminClient(**client_options(settings))) as admin:
        yield admin


def _limits(settings: Settings) -> dict[str, str]:
    limits = {
        "cleanup.policy": "delete",
        "message.timestamp.type": "LogAppendTime",
        "max.message.bytes": 2 * MAX_RECORD_BYTES,
        "retention.ms": round(1000 * settings.kafka_retention),
        "retention.bytes": int(settings.kafka_partition_bytes),
        # Kafka drops only whole segments.
        "segment.ms": round(1000 * min(settings.kafka_retention, _LONGEST_SEGMENT_S)),
        "segment.bytes": min(max(settings.kafka_partition_bytes // 8, 2 * MAX_RECORD_BYTES), 2**30),
    }
    return {key: str(value) for key, value in limits.items()}


def _check(name: str, config: dict[str, str]) -> None:
    needs = {
        "cleanup.policy=delete": config["cleanup.policy"] == "delete",
        "message.timestamp.type=LogAppendTime": config["message.timestamp.type"] == "LogAppendTime",
        f"max.message.bytes={MAX_RECORD_BYTES} or more": int(config["max.message.bytes"]) >= MAX_RECORD_BYTES,
    }
    if unmet := [need for need, is_met in needs.items() if not is_met]:
        raise InputError(f"The topic {name} needs {' and '.join(unmet)}. Change that, or let WAT create it.")


def _longest_life_s(config: dict[str, str]) -> float:
    if (retention_ms := int(config["retention.ms"])) < 0:
        return math.inf
    return (retention_ms + int(config["segment.ms"])) / 1000 + _CLEANING_S
