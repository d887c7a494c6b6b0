"""A Ray cluster that runs a Serve config, and the means to break its parts."""

import re
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import yaml

from programs import WAT, eventually, run
from wat_pipeline import WatError
from wat_services.sandbox import parts


def succeeds(call):
    with suppress(WatError):
        return call()


class Cluster:
    def __init__(self, folder, environment, flags):
        self.head, settings = parts.ray_head(folder, *flags)
        self.head.environment = {**self.head.environment, **environment}
        self.address = settings["ray_address"]

    def apply(self, config):
        file = self.head.log.with_name("serve.yaml")
        file.write_text(yaml.safe_dump(config))
        command = ["run", "--non-blocking", "--address", self.address, file]
        run(
            "env",
            *(f"{name}={value}" for name, value in self.head.environment.items()),
            WAT.with_name("serve"),
            *command,
        )

    def replicas(self, deployment):
        found = []
        for process in psutil.Process(self.head.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                title = " ".join(process.cmdline()).split(":")
                if "ServeReplica" in title and title[-1].split(".")[0].strip() == deployment:
                    found.append(process)
        return found

    def await_replicas(self, deployment, count):
        eventually(lambda: len(self.replicas(deployment)) == count, 240)

    def logged(self, words):
        """How often the replicas have logged this."""
        logs = self.head.log.parent.glob("session_latest/logs/worker-*.err")
        return sum(log.read_text(errors="replace").count(words) for log in logs)

    def started(self, deployment):
        """How many of its replicas have ever become ready."""
        logs = self.head.log.parent.glob("session_latest/logs/serve/controller*")
        return sum(
            len(re.findall(f"deployment='{deployment}'.* started successfully", log.read_text())) for log in logs
        )

    def kill(self):
        for process in psutil.Process(self.head.pid).children(recursive=True) if self.head.pid else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.head.kill()


@contextmanager
def running_cluster(environment, *flags):
    with tempfile.TemporaryDirectory(prefix="wat-") as folder:
        cluster = Cluster(Path(folder), environment, flags)
        cluster.head.start()
        try:
            yield cluster
        finally:
            cluster.kill()
