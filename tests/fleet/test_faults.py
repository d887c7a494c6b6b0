"""A whole fleet from its Serve config, with the real models. Its parts are broken in turn, under load.

The tests share it, and run in order.
"""

import secrets
import threading
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import dataclass

import psutil
import pytest
import yaml
from kafka import KafkaAdminClient, KafkaProducer

import media
from clusters import running_cluster, succeeds
from collector import collecting, scrape, traces
from media import T0
from programs import PROJECT, SHARED, WAT, eventually, installed, run
from wat_pipeline import Watcher
from wat_pipeline.settings import load_settings
from wat_pipeline.sources.files import open_source
from wat_pipeline.storage.archive import stored_state
from wat_pipeline.watching import retention
from wat_protos.v1 import wat_pb2 as pb
from wat_services.client import Client, UnavailableError
from wat_services.fleet.directory import Directory
from wat_services.sandbox.parts import java
from wat_services.sandbox.programs import free_port

pytestmark = [pytest.mark.fleet, pytest.mark.models]

CAPACITY = 16
RECOVERY_S = 240


@dataclass(frozen=True)
class Scene:
    path: object
    phrase: str
    question: str
    options: list
    """The first is right."""


def scenes(folder):
    """Real footage where there is some."""
    if (clips := SHARED / "footage/clips").is_dir():
        return {
            "java": Scene(clips / "flower_opening.mp4", "a flower", "What colour was the flower?", ["Red", "Blue"]),
            "publish": Scene(clips / "yellow_box.mp4", "a box", "What colour was the box?", ["Yellow", "Green"]),
        }
    return {
        stream: Scene(
            media.write_video(folder / f"{stream}.mp4", [media.scene(colour)] * 3),
            f"a {words[0].lower()} wall",
            "What colour was the picture?",
            words,
        )
        for stream, colour, words in (("java", media.RED, ["Red", "Blue"]), ("publish", media.GREEN, ["Green", "Red"]))
    }


class Load:
    """Four cameras with a new picture every other frame. A watcher in this process gets the same frames."""

    streams = tuple(f"camera {number}" for number in range(4))

    def __init__(self, settings, reference):
        self.route = dict(zip(self.streams, range(4), strict=True))
        self.reference, self.unseen, self.second = reference, [], 0
        self._topic = settings["kafka_topic"]
        self._producer = KafkaProducer(bootstrap_servers=settings["kafka"], metadata_max_age_ms=1000)

    def send(self, stream, picture, second, partition):
        headers = [("captured_at_ms", b"%d000" % (T0 + second))]
        return self._producer.send(self._topic, picture, stream.encode(), headers, partition)

    def picture(self, stream, second):
        return media.jpeg(media.mosaic(4 * (second // 2) + self.streams.index(stream)), quality=80)

    def tick(self):
        for stream in self.streams:
            picture = self.picture(stream, self.second)
            self.unseen.append(
                (self.send(stream, picture, self.second, self.route[stream]), stream, picture, self.second)
            )
        self.second += 1

    def settle(self, client):
        """Wait until the fleet and the reference have both had every frame."""
        for sent, stream, picture, second in self.unseen:
            sent.get(120)
            self.reference.add_frame(stream, picture, T0 + second)
        self.unseen.clear()

        def has_all(stream):
            counters = client.get_stream(stream).status.counters
            return counters.admitted + counters.repeated >= self.second

        eventually(lambda: succeeds(lambda: all(map(has_all, self.streams))), RECOVERY_S)


class Fleet:
    def __init__(self, cluster, config, client, settings, load, scenes):
        self.cluster, self.config, self.client, self.settings = cluster, config, client, settings
        self.load, self.scenes = load, scenes
        self.directory, self.erased, self.deleted = Directory(load_settings(**settings)), [], []

    def scale(self, keepers):
        self.config["applications"][0]["deployments"] = [{"name": "Keeper", "num_replicas": keepers}]
        self.cluster.apply(self.config)
        self.await_holders(keepers)

    def holders(self):
        return {self.directory.holder(partition) for partition in range(6)} - {None}

    def await_holders(self, count):
        def is_shared():
            ports = {link.laddr.port for keeper in self.cluster.replicas("Keeper") for link in keeper.net_connections()}
            holders = {int(holder.rpartition(":")[2]) for holder in self.holders()}
            return len(holders) == count and holders <= ports

        self.cluster.await_replicas("Keeper", count)
        eventually(is_shared, RECOVERY_S)

    def answers_rightly(self):
        """It may refuse, or leave streams out and say so. Returns whether it did neither."""
        is_whole = True
        for stream, scene in self.scenes.items():
            answer = self.client.ask(stream, scene.question, scene.options)
            assert (answer.choice, {frame.stream for frame in answer.evidence}) == (0, {stream})
            hits = self.client.search(scene.phrase, list(self.scenes), limit=1)
            assert stream in hits.unsearched_streams or hits[0].frame.stream == stream
            is_whole &= not hits.unsearched_streams
        return is_whole

    def await_answers(self):
        eventually(lambda: succeeds(self.answers_rightly), RECOVERY_S)

    def forget(self):
        """The last pictures of one camera, and all of a short-lived one."""
        stream, second, load = Load.streams[len(self.deleted) % 4], self.load.second, self.load
        self.client.forget(stream, *(window := (T0 + second - 4 - second % 2, T0 + second)))
        with load.reference.keepers.writing(stream) as keeper:
            retention.forget(keeper, *window)
        self.erased.append(load.picture(stream, second - 3))
        self.deleted.append(doomed := f"doomed {len(self.deleted)}")
        self.erased.append(media.jpeg(media.mosaic(10**6 + second), quality=80))
        self.client.add_frames(doomed, [(self.erased[-1], None)])
        assert self.client.delete_stream(doomed) > time.time() + 86_400

    @contextmanager
    def under_load(self):
        """What breaks within it must leave memory as if nothing had."""
        self.flow(6)
        self.forget()
        stop, outcomes, failures = threading.Event(), Counter(), []

        def publish():
            while not stop.wait(1):
                self.load.tick()

        def ask():
            while not stop.wait(3):
                try:
                    outcomes["whole" if self.answers_rightly() else "partial"] += 1
                except UnavailableError:
                    outcomes["refused"] += 1
                except Exception as error:
                    failures.append(error)

        threads = [threading.Thread(target=job) for job in (publish, ask)]
        self.load.tick()
        for thread in threads:
            thread.start()
        try:
            yield outcomes
            self.await_answers()
        finally:
            stop.set()
            for thread in threads:
                thread.join()
        assert not failures
        self.flow(2)
        self.check_memory()

    def flow(self, seconds):
        for _ in range(seconds + (self.load.second + seconds) % 2):
            self.load.tick()
        self.load.settle(self.client)

    def check_memory(self):
        for stream in Load.streams:
            frames = [(f.time, f.until, f.jpeg) for f in self.client.export(stream) if isinstance(f, pb.Frame)]
            assert frames == [(f.time, f.until, f.jpeg) for f in self.load.reference.frames(stream)]
            counters = pb.Counters(**self.load.reference.counters(stream).model_dump())
            assert self.client.get_stream(stream).status.counters == counters
        assert {stream.settings.name for stream in self.client.list_streams().streams}.isdisjoint(self.deleted)
        stores = [self.directory.store_of(stream) for stream in (*Load.streams, *self.deleted)]
        stored = eventually(lambda: succeeds(lambda: b"".join(s.read(name) for s in stores for name in s.names())))
        assert not any(picture[-300:] in stored for picture in self.erased)


@pytest.fixture(scope="module")
def telemetry():
    with collecting() as (url, received):
        yield {"otlp_url": url, "metrics_listen": f"127.0.0.1:{free_port()}"}, received


@pytest.fixture(scope="module")
def fleet(new_fleet, telemetry, tmp_path_factory):
    folder, token, settings = tmp_path_factory.mktemp("faults"), secrets.token_urlsafe(), new_fleet()
    secret = {"admin_token": token, **{name: settings[name] for name in ("s3_access_key", "s3_secret_key")}}
    config = yaml.safe_load((PROJECT / "examples/serve.yaml").read_text())
    config["applications"][0]["args"] = arguments = {
        **{name: value for name, value in settings.items() if name not in secret},
        **telemetry[0],
        "listen": f"127.0.0.1:{free_port()}",
        "retrievers": 2,
        "capacity": CAPACITY,
        "encoder_batch": 1,  # Descriptors then do not depend on how frames were batched.
    }
    with (
        running_cluster({f"WAT_{name.upper()}": value for name, value in secret.items()}) as cluster,
        Client(arguments["listen"], token) as client,
        Watcher(data_dir=folder / "reference", capacity=CAPACITY) as reference,
    ):
        fleet = Fleet(cluster, config, client, settings, Load(settings, reference), scenes(folder))
        fleet.directory.settle({"java": 0, "publish": 1})  # One in each shard.
        cluster.apply(config)
        for sample in open_source(fleet.scenes["java"].path).samples():
            (folder / f"{sample.time:04.0f}.jpg").write_bytes(sample.picture.jpeg())
        topic, source = settings["kafka_topic"], f"publish={fleet.scenes['publish'].path}"
        run(*installed(java, PROJECT / "examples/java/Publish.java", settings["kafka"], topic, "java", folder))
        run("env", f"WAT_KAFKA_TOPIC={topic}", WAT, "publish", source, "--kafka", settings["kafka"], "--start", "1h")
        fleet.await_holders(2)
        fleet.flow(2)
        fleet.await_answers()
        yield fleet
        assert not cluster.logged("call failed")


def test_traces_cross_kafka_and_ray_and_lag_is_a_metric(fleet, telemetry):
    settings, received = telemetry
    fleet.client.add_frames("traced", media.live([0]))
    wanted = [
        {"AddFrames", "apply", "describe"},
        {"Ask", "embed", "retrieve", "prefill"},
        {"Search", "embed", "retrieve"},
    ]
    eventually(lambda: all(any(names <= set(trace) for trace in traces(received)) for names in wanted))
    samples = scrape(settings["metrics_listen"])
    assert {s.labels["stream"] for s in samples if s.name == "wat_lag_seconds"} >= {*Load.streams, "traced"}
    assert sum(s.value for s in samples if s.name == "wat_feature_cache_lookups_total") > 0


def test_nothing_listens_beyond_loopback(fleet):
    replicas = [p for name in ("Gateway", "Keeper", "Encoder", "Retriever0") for p in fleet.cluster.replicas(name)]
    addresses = {link.laddr.ip for replica in replicas for link in replica.net_connections()}
    assert (len(replicas), addresses - {"::1", "::ffff:127.0.0.1"}) == (5, {"127.0.0.1"})


def test_adding_partitions_and_keepers(fleet):
    with closing(KafkaAdminClient(bootstrap_servers=fleet.settings["kafka"])) as admin, fleet.under_load():
        admin.create_partitions({fleet.settings["kafka_topic"]: 6})
        eventually(lambda: fleet.directory.holder(5), RECOVERY_S)
        fleet.scale(3)
    fleet.load.route |= {"camera 0": 4, "camera 1": 5}  # From now on, these are forwarded.


def test_removing_a_keeper(fleet):
    with fleet.under_load():
        fleet.scale(2)


def test_killing_a_keeper_while_producers_disagree_on_partitions(fleet):
    with fleet.under_load():
        for second, (picture, _) in enumerate(media.busy(range(12))):
            fleet.load.send("scattered", picture, second, second % 6).get(30)
        eventually(lambda: succeeds(lambda: fleet.client.get_stream("scattered").status.frames >= 6))
        fleet.cluster.replicas("Keeper")[0].kill()
        fleet.await_holders(2)
    assert [part.time - T0 for part in fleet.client.export("scattered") if isinstance(part, pb.Frame)] == [*range(12)]
    assert fleet.client.get_stream("scattered").status.counters == pb.Counters(admitted=12)


def test_a_keeper_that_was_frozen_wakes_after_its_streams_have_been_compacted(fleet):
    fleet.flow(4)
    frozen = fleet.cluster.replicas("Keeper")[0]
    frozen.suspend()
    try:
        eventually(lambda: len(fleet.holders()) == 1, RECOVERY_S)
        for _ in Load.streams:  # Each loses pictures that the frozen keeper may still be about to save.
            fleet.flow(0)
            fleet.forget()
    except BaseException:
        frozen.resume()
        raise
    with fleet.under_load():
        frozen.resume()
        fleet.await_holders(2)


def test_on_sigterm_a_keeper_checkpoints_and_hands_over(fleet):
    def stored():
        return [stored_state(fleet.directory.store_of(stream)).counters for stream in Load.streams]

    fleet.flow(2)
    keepers = fleet.cluster.replicas("Keeper")
    for keeper in keepers:
        keeper.terminate()
    assert not psutil.wait_procs(keepers, timeout=60)[1]
    assert stored() == [fleet.load.reference.counters(stream) for stream in Load.streams]
    fleet.await_answers()


@pytest.mark.parametrize("deployment", ["Encoder", "Reasoner"])
def test_killing_a_model(fleet, deployment):
    with fleet.under_load():
        (replica,) = fleet.cluster.replicas(deployment)
        replica.kill()


def test_a_search_that_lacks_a_shard_says_so(fleet):
    with fleet.under_load():
        (replica,) = fleet.cluster.replicas("Retriever1")
        replica.suspend()
        hits = fleet.client.search("a flower", list(fleet.scenes))
        replica.kill()
        assert (hits.unsearched_streams, {hit.frame.stream for hit in hits}) == (["publish"], {"java"})


@pytest.mark.parametrize("server", ["broker", "minio"])
def test_killing_a_server(fleet, server, request):
    program = request.getfixturevalue(server)[0]
    with fleet.under_load() as outcomes:
        program.kill()
        time.sleep(15)
        program.start()
    assert outcomes["whole" if server == "broker" else "refused"]


def test_killing_the_whole_ray_cluster(fleet):
    with fleet.under_load():
        fleet.cluster.kill()
        fleet.cluster.head.start()
        fleet.cluster.apply(fleet.config)
