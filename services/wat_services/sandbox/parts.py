"""The sandbox's three servers. Each keeps its files in a folder, and comes with the settings that reach it."""

import secrets
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from wat_services.sandbox.programs import TOOLS, MissingProgramError, Program, find_program, free_port

KAFKA_JARS = TOOLS / "kafka"
_CLUSTER_ID = "d2F0LXNhbmRib3gtMDAwMQ"

Part = tuple[Program, dict[str, str]]


def java(*arguments: str | Path) -> list[str | Path]:
    """A command that runs with Apache Kafka's jars."""
    if not KAFKA_JARS.is_dir():
        raise MissingProgramError("Apache Kafka is not installed. Run `make tools`.")
    options = ["-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-Xmx1g", "-Djava.net.preferIPv4Stack=true"]
    return [find_program("java", "Install Java 17 or later."), *options, "-cp", KAFKA_JARS / "*", *arguments]


def broker(folder: Path, protocol: str = "PLAINTEXT", more: Mapping[str, object] | None = None) -> Part:
    """One KRaft node that is its own controller."""
    folder.mkdir(parents=True, exist_ok=True)
    port, controller = int(_kept(folder / "port", free_port())), f"127.0.0.1:{free_port()}"
    properties = {
        "process.roles": "broker,controller",
        "node.id": 1,
        "controller.quorum.voters": f"1@{controller}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "CLIENT",
        "listeners": f"CLIENT://127.0.0.1:{port},CONTROLLER://{controller}",
        "listener.security.protocol.map": f"CLIENT:{protocol},CONTROLLER:PLAINTEXT",
        "log.dirs": "data",
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
        **(more or {}),
    }
    file = folder / "server.properties"
    file.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    subprocess.run(
        java("kafka.tools.StorageTool", "format", "--ignore-formatted", "-t", _CLUSTER_ID, "-c", file),
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return Program(java("kafka.Kafka", file), port, folder / "kafka.log"), {"kafka": f"127.0.0.1:{port}"}


def object_store(folder: Path) -> Part:
    """MinIO, with the bucket `wat`. It serves TLS if `certs` in the folder has public.crt and private.key."""
    (folder / "data/wat").mkdir(parents=True, exist_ok=True)
    port, user, password = (
        int(_kept(folder / "port", free_port())),
        "wat",
        _kept(folder / "password", secrets.token_hex()),
    )
    command = [find_program("minio"), "server", "--address", f"127.0.0.1:{port}", "--certs-dir", "certs", "data"]
    environment = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_ROOT_USER": user}
    scheme = "https" if (folder / "certs/public.crt").exists() else "http"
    return (
        Program(command, port, folder / "minio.log", environment | {"MINIO_ROOT_PASSWORD": password}),
        {"s3_url": f"{scheme}://127.0.0.1:{port}/wat", "s3_access_key": user, "s3_secret_key": password},
    )


def ray_head(folder: Path, *more: str) -> Part:
    """The folder needs a short path, because Ray makes sockets in it."""
    from wat_services.fleet.cluster import head_environment

    port = free_port()
    flags = ["--head", "--block", f"--port={port}", "--include-dashboard=false", f"--temp-dir={folder}"]
    flags += [f"--{name}-port=0" for name in ("dashboard-agent-listen", "min-worker", "max-worker")]
    command = [sys.executable, "-m", "ray.scripts.scripts", "start", *flags, *more]
    return Program(command, port, folder / "ray.log", head_environment(folder)), {"ray_address": f"127.0.0.1:{port}"}


def _kept(file: Path, fresh: object) -> str:
    """The first run's value, so that clients find their way back after a restart."""
    if not file.exists():
        file.touch(mode=0o600)
        file.write_text(str(fresh))
    return file.read_text()
