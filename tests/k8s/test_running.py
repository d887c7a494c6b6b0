"""Runs what the chart renders on local Ray clusters, with a real broker and object store.

Only what a kubelet would provide is swapped: addresses, Secrets and mounts. The tests share a cluster, in order.
"""

import json
import os
import re
import shlex
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager
from urllib.request import urlopen

import psutil
import pytest
import torch
import yaml
from safetensors.torch import save_file

import media
from charts import TRIAL, environment_of, of_kind, pod_templates, render, secrets_in
from clusters import running_cluster, succeeds
from collector import scrape
from media import T0
from programs import WAT, eventually, run
from wat_pipeline.models.trained import FUSION_WEIGHTS, MANIFEST, Manifest
from wat_pipeline.settings import load_settings
from wat_pipeline.thinking.fusion import Fusion
from wat_protos.v1 import wat_pb2 as pb
from wat_services.broker.records import CAPTURED_AT, Record, write_time
from wat_services.broker.sender import Sender
from wat_services.client import Client, UnavailableError
from wat_services.fleet.directory import Directory
from wat_services.sandbox.programs import free_port

pytestmark = pytest.mark.k8s

PATIENCE_S = 300
STREAMS = [f"camera {number}" for number in range(4)]


def contrary_fusion(folder):
    """As if trained to find the opposite, so that any part which did not load it would show."""
    weights = Fusion(32).state_dict() | {"translation.weight": -2 * torch.eye(32)}
    save_file(weights, folder / FUSION_WEIGHTS)
    fit = {"profile": "default", "descriptor": "siglip", "descriptor_model": None, "model": None}
    (folder / MANIFEST).write_text(Manifest(id="contrary", trains="fusion", **fit).model_dump_json())
    return folder


class Release:
    def __init__(self, settings, models, folder):
        self.settings, self.folder = settings, folder
        self.values = {
            "trial": {"enabled": False},
            "kafka": {"brokers": settings["kafka"], "topic": settings["kafka_topic"], "tls": False},
            "s3": {"url": settings["s3_url"], "secret": "s3"},
            "settings": {"answer_tokens": 8, **{name: models[name] for name in ("model", "descriptor_model", "dtype")}},
            "modelCpus": 1,
            "autoscaling": {"upDelaySeconds": 1, "downDelaySeconds": 5},
            "monitoring": {"enabled": True},
            "cameras": [{"name": "door", "url": "http://camera.invalid/"}],
        }
        self.values["settings"]["trained"] = str(contrary_fusion(folder))
        self.secrets = secrets_in(self.render())
        self.secrets["s3"] = {"access_key": settings["s3_access_key"], "secret_key": settings["s3_secret_key"]}
        for name, content in self.secrets["wat-tls"].items():
            (folder / name).write_text(content)

    def render(self, **values):
        return render(TRIAL, **self.values | values)

    @contextmanager
    def cluster(self):
        pods = of_kind(self.render(), "RayService")[0]["spec"]["rayClusterConfig"]
        gateways = pods["workerGroupSpecs"][0]
        (resources,) = shlex.split(gateways["rayStartParams"]["resources"])  # KubeRay gives it to a shell.
        environment = environment_of(gateways["template"], self.secrets)
        with running_cluster(environment, "--num-cpus=6", f"--resources={resources}") as cluster:
            cluster.grpc, cluster.metrics, cluster.http = free_port(), free_port(), free_port()
            token = self.secrets["wat-admin"]["token"]
            with Client(f"https://localhost:{cluster.grpc}", token, tls_ca=self.folder / "ca.crt") as cluster.client:
                self.apply(cluster)
                yield cluster

    def apply(self, cluster, **values):
        text = of_kind(self.render(**values), "RayService")[0]["spec"]["serveConfigV2"]
        for ours, port in (("0.0.0.0:7350", cluster.grpc), ("0.0.0.0:9464", cluster.metrics)):
            text = text.replace(ours, f"127.0.0.1:{port}")
        config = yaml.safe_load(text.replace("/etc/wat/tls", str(self.folder)))
        cluster.apply(config | {"http_options": {"host": "127.0.0.1", "port": cluster.http}})
        eventually(lambda: succeeds(cluster.client.list_tokens), PATIENCE_S)

    def publish(self, streams, frames):
        with closing(Sender(load_settings(**self.settings), patience_s=60)) as sender:
            sender.deliver(
                [Record(s.encode(), jpeg, {CAPTURED_AT: write_time(at)}) for jpeg, at in frames for s in streams]
            )


@pytest.fixture(scope="module")
def release(new_fleet, tiny_settings, tmp_path_factory):
    return Release(new_fleet(), tiny_settings, tmp_path_factory.mktemp("release"))


@pytest.fixture(scope="module")
def cluster(release):
    with release.cluster() as cluster:
        yield cluster


def admitted(client, streams):
    return succeeds(lambda: [client.get_stream(stream).status.counters.admitted for stream in streams])


def test_a_cameras_command_feeds_a_fleet_that_answers(release, cluster, colours):
    (pod,) = pod_templates(of_kind(release.render(), "Deployment"))
    _, *arguments, source = pod["spec"]["containers"][0]["command"]
    command = [WAT, *arguments, source.replace("http://camera.invalid/", str(colours))]
    with subprocess.Popen(command, env=environment_of(pod, release.secrets)) as publisher:
        try:
            answer = eventually(lambda: succeeds(lambda: cluster.client.ask("door", "Who came?")), PATIENCE_S)
        finally:
            publisher.terminate()
    assert (publisher.returncode, answer.evidence[0].stream) == (0, "door")
    assert urlopen(f"http://127.0.0.1:{cluster.http}/-/healthz").status == 200


def test_a_trained_result_finds_what_it_does_on_one_machine(release, cluster, open_watcher):
    watcher = open_watcher(trained=release.folder)
    for stream, seconds in (("left", range(20)), ("right", range(20, 40))):
        watcher.add_frames(stream, media.live(seconds))
        cluster.client.add_frames(stream, media.live(seconds))
    (hit,), (expected,) = cluster.client.search("a van", ["left", "right"], 1), watcher.search("a van", limit=1)
    assert (hit.frame.time, hit.score) == (expected.time, pytest.approx(expected.score, abs=1e-3))


def test_every_metric_that_the_chart_names_is_exported(release, cluster):
    named = set(re.findall(r"\bwat_[a-z_]+(?=[{,])", json.dumps(release.render())))
    samples = scrape(f"127.0.0.1:{cluster.metrics}")
    assert len(named) >= 9
    assert named <= {sample.name for sample in samples}
    assert [sample.value for sample in samples if sample.name == "wat_checkpoints_failing"] == [0]


def test_encoders_and_reasoners_scale_with_their_queues_and_lose_nothing(release, cluster):
    steady = [replica.pid for name in ("Gateway", "Keeper") for replica in cluster.replicas(name)]
    release.apply(cluster, encoders={"maxReplicas": 2}, reasoners={"maxReplicas": 2})
    frames, sent, stop = [picture for picture, _ in media.busy(range(64), size=(768, 432))], 0, threading.Event()

    def ask():
        while not stop.is_set():
            succeeds(lambda: cluster.client.ask("door", "What is there now?"))

    def has_grown(deployment):
        return len(cluster.replicas(deployment)) == 2

    def backlog_has_grown_it():
        nonlocal sent
        if sent - sum(admitted(cluster.client, ["backlog"]) or [0]) < 512:
            release.publish(["backlog"], [(frames[n % 64], T0 + n) for n in range(sent, sent + 512)])
            sent += 512
        return has_grown("Encoder")

    eventually(backlog_has_grown_it, PATIENCE_S)
    eventually(lambda: admitted(cluster.client, ["backlog"]) == [sent], PATIENCE_S)
    askers = [threading.Thread(target=ask) for _ in range(12)]
    try:
        for asker in askers:
            asker.start()
        eventually(lambda: has_grown("Reasoner"), PATIENCE_S)
        release.apply(cluster, reasoners={"replicas": 2})
        eventually(lambda: cluster.started("Reasoner") == 2, PATIENCE_S)
    finally:
        stop.set()
    for asker in askers:
        asker.join()

    def misses():
        return [s.value for s in scrape(f"127.0.0.1:{cluster.metrics}") if s.labels.get("result") == "miss"]

    for stream in ("backlog", "door"):  # Each goes back to the replica that has its features.
        before = cluster.client.ask(stream, "Who came?") and misses()
        assert all(cluster.client.ask(stream, "Who came?") for _ in range(8))
        assert misses() == before
    release.apply(cluster, reasoners={"maxReplicas": 2})
    for deployment in ("Encoder", "Reasoner"):
        cluster.await_replicas(deployment, 1)
    assert cluster.client.get_stream("backlog").status.counters == pb.Counters(admitted=sent)
    assert [replica.pid for name in ("Gateway", "Keeper") for replica in cluster.replicas(name)] == steady


def test_two_clusters_share_the_streams_through_an_upgrade_and_a_lost_head(release, cluster):
    directory, seconds = Directory(load_settings(**release.settings)), 0
    directory.settle({stream: number for number, stream in enumerate(STREAMS)})

    def check(*clients):
        """New frames come, and each gateway gives the same whole answers about every stream, or else refuses."""
        nonlocal seconds
        release.publish(STREAMS, media.live(range(seconds, seconds := seconds + 2)))
        for client in clients:
            eventually(lambda: admitted(client, STREAMS) == [seconds] * 4, PATIENCE_S)  # noqa: B023
            for stream in STREAMS:
                answer = eventually(lambda: succeeds(lambda: client.ask(stream, "Who is there now?")))  # noqa: B023
                assert (answer.evidence[-1].stream, answer.as_of) == (stream, T0 + seconds - 1)
            eventually(lambda: not client.search("a van", STREAMS).unsearched_streams)  # noqa: B023
            found = sorted((hit.frame.stream, hit.frame.time) for hit in client.search("a van", STREAMS, 100))
            assert found == [(stream, T0 + second) for stream in STREAMS for second in range(seconds)]

    def await_sharing():
        eventually(lambda: len({directory.holder(partition) for partition in range(4)}) == 2, PATIENCE_S)

    check(cluster.client)
    with ExitStack() as stack:
        new = stack.enter_context(release.cluster())
        await_sharing()
        check(cluster.client, new.client)

        # As the pods' preStop hooks do, with an answer under way.
        pods = [pod["spec"]["containers"][0] for pod in pod_templates(of_kind(release.render(), "RayService"))]
        (pattern,) = set(re.findall(r"pkill -f '(.*?)'", json.dumps(pods)))
        children = psutil.Process(cluster.head.pid).children(recursive=True)
        replicas = [child for child in children if re.match(pattern, " ".join(child.cmdline()))]
        (reasoner,), (gateway,) = cluster.replicas("Reasoner"), cluster.replicas("Gateway")
        reasoner.suspend()
        steps = cluster.client.ask_steps(STREAMS[0], "Who came?")
        assert next(steps).evidence.frames
        gateway.terminate()
        eventually(lambda: not succeeds(cluster.client.list_tokens))
        reasoner.resume()
        assert list(steps)[-1].outcome.text
        for replica in (replica for replica in replicas if replica != gateway):
            replica.terminate()
        assert (len(replicas), psutil.wait_procs(replicas, timeout=90)[1]) == (5, [])
        check(new.client)

        # Serve has started the old cluster's replicas again, so now that one can take over from a lost head.
        await_sharing()
        (gcs,) = (child for child in psutil.Process(new.head.pid).children(True) if child.name() == "gcs_server")
        gcs.kill()
        check(cluster.client)
        with pytest.raises(UnavailableError):
            eventually(lambda: not new.client.list_tokens(), PATIENCE_S)


def test_a_jobs_entry_point_runs_on_its_cluster(release, cluster, labelled_clips, tmp_path):
    command = ["wat", "eval", "clips", str(labelled_clips), "--out", str(tmp_path / "it's out")]
    (job,) = of_kind(release.render(dataClaim="data", jobs={"evaluate": {"command": command}}), "RayJob")
    environment = environment_of(list(pod_templates(job))[-1], release.secrets) | {"WAT_DATA_DIR": str(tmp_path)}
    inside = {**cluster.head.environment, "RAY_ADDRESS": cluster.address, "PATH": f"{WAT.parent}:{os.environ['PATH']}"}
    run("sh", "-c", job["spec"]["entrypoint"], env=inside | environment)
    assert list((tmp_path / "it's out").glob("*.json"))
