"""The ways in: `wat publish`, kcat, and brokers and stores that need TLS."""

import io
import json
import signal
import subprocess
import sys
import tomllib
from contextlib import closing

import numpy as np
import psutil
import pytest
import trustme
from cryptography.hazmat.primitives import serialization as forms
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import media
from media import T0
from programs import PATH, PROJECT, WAT, eventually, installed, program, refusal, run
from wat_pipeline import StorageError
from wat_pipeline.settings import load_settings
from wat_pipeline.sources.pictures import Sample, open_still
from wat_pipeline.storage.bucket import Bucket
from wat_pipeline.watching.gate import ChangeGate
from wat_services.broker.connection import client_options
from wat_services.broker.feed import Feed
from wat_services.broker.outbox import Outbox
from wat_services.broker.records import Record, read_time, write_time
from wat_services.broker.sender import Sender
from wat_services.fleet.directory import Directory
from wat_services.sandbox import parts
from wat_services.sandbox.programs import free_port
from wat_services.statuses import UnavailableError

pytestmark = pytest.mark.fleet


def environment(rig):
    return {"WAT_KAFKA": rig.settings.kafka, "WAT_KAFKA_TOPIC": rig.settings.kafka_topic, "PATH": PATH}


@given(st.floats(0, 1e10, allow_subnormal=False).filter(lambda time: time == 0 or time > 1e-3))
def test_times_cross_the_log_exactly(time):
    assert read_time({"at": write_time(time)}, "at") == time


@pytest.mark.parametrize(("flag", "pictures"), [("--gate", 3), ("--no-gate", 6)])
def test_a_recording_is_remembered_alike_wherever_it_is_gated(rig, colours, flag, pictures):
    script = "import sys; sys.modules.update(torch=None, ray=None); from wat_services.cli.main import main; main()"
    command = [sys.executable, "-c", script, "publish", f"Tür={colours}", "--start", str(T0), flag, "--json"]
    assert json.loads(run(*command, env=environment(rig))) == {"sent": 6, "dropped": 0}
    eventually(lambda: rig.spans("Tür", T0) == [(0, 2), (2, 4), (4, 5)])
    assert sum(record.value.startswith(b"\xff\xd8") for record in rig.records(rig.settings.kafka_topic)) == pictures


def test_a_large_still_is_scaled_down_and_played_until_a_signal(rig, tmp_path):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8))
    (still := tmp_path / "still.jpg").write_bytes(media.jpeg(noise, quality=95))
    assert still.stat().st_size > 2.2e6
    with subprocess.Popen([WAT, "publish", f"door={still}"], env=environment(rig), stdout=subprocess.PIPE) as publisher:
        eventually(lambda: rig.state("door").counters.repeated)
        publisher.send_signal(signal.SIGINT)
        assert publisher.communicate(timeout=30)[0].endswith(b"and dropped 0.\n")
    assert publisher.returncode == 0
    (record,) = (record for record in rig.records(rig.settings.kafka_topic) if record.value[:1] == b"\xff")
    assert Image.open(io.BytesIO(record.value)).size == (768, 432)


def test_heartbeats_never_speak_for_a_picture_that_was_lost(rig):
    feed, (one, two) = Feed("door", ChangeGate()), (open_still(picture, "") for picture, _ in media.busy(range(2)))
    records = [feed.record(Sample(T0 + second, one if second < 3 else two)) for second in range(70)]
    del records[3]
    with closing(Sender(rig.settings)) as sender:
        sender.deliver(records)
    eventually(lambda: rig.spans("door", T0) == [(0, 2), (63, 69)])


def test_an_outage_costs_only_the_oldest_frames_beyond_the_buffer(open_rig, broker):
    rig = open_rig(publish_buffer="1MB")
    outbox = Outbox(rig.settings)
    broker[0].kill()
    for number in range(30):
        outbox.put(Record(b"door", bytes([number]) * 99_800))
    broker[0].start()
    assert outbox.drain(seconds=60)
    outbox.close()
    numbers = [record.value[0] for record in rig.records(rig.settings.kafka_topic)]
    assert (outbox.sent, outbox.taken) == (10, 30)
    assert (len(numbers), numbers[-4:]) == (10, [26, 27, 28, 29])
    assert numbers == sorted(set(numbers))


def test_the_kcat_example(rig, tmp_path):
    program("kcat")
    (still := tmp_path / "door.jpg").write_bytes(media.jpeg(media.mosaic(0)))
    run(PROJECT / "examples/kcat.sh", rig.settings.kafka, rig.settings.kafka_topic, "door", still, env={"PATH": PATH})
    eventually(lambda: rig.spans("door"))


def test_a_header_whose_name_is_not_utf_8_is_ignored(rig, tmp_path):
    (still := tmp_path / "door.jpg").write_bytes(media.jpeg(media.mosaic(0)))
    target = ["-b", rig.settings.kafka, "-t", rig.settings.kafka_topic, "-k", "door"]
    run(program("kcat"), "-P", *target, "-H", b"T\xfcr=1", "-H", f"captured_at_ms={T0}000", still)
    eventually(lambda: rig.spans("door", T0) == [(0, 0)])


def test_mistakes_are_named(colours):
    assert "--kafka" in refusal("publish", f"door={colours}")
    assert "Check that it runs" in refusal("publish", f"door={colours}", "--kafka", f"127.0.0.1:{free_port()}")
    assert "s3_url" in refusal("serve", "--fleet")
    assert client_options(load_settings(kafka="kafka.example"))["security_protocol"] == "SSL"


def test_sasl_and_tls(tmp_path):
    authority, password = trustme.CA(), "a long secret"
    certificate = authority.issue_cert("127.0.0.1")
    authority.cert_pem.write_to_path(ca := tmp_path / "ca.pem")
    (certs := tmp_path / "minio/certs").mkdir(parents=True)
    certificate.cert_chain_pems[0].write_to_path(certs / "public.crt")
    certificate.private_key_pem.write_to_path(certs / "private.key")
    key = certificate.private_key_pem.bytes()
    (tmp_path / "broker.pem").write_bytes(as_pkcs8(key) + certificate.cert_chain_pems[0].bytes())
    login = f'org.apache.kafka.common.security.plain.PlainLoginModule required user_wat="{password}"'
    secured = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": tmp_path / "broker.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": ca,
        "sasl.enabled.mechanisms": "PLAIN",
        "sasl.mechanism.inter.broker.protocol": "PLAIN",
        "listener.name.client.plain.sasl.jaas.config": f'{login} username="wat" password="{password}";',
    }
    broker, kafka = installed(parts.broker, tmp_path / "kafka", "SASL_SSL", secured)
    minio, s3 = installed(parts.object_store, tmp_path / "minio")
    user = {"kafka_sasl": "PLAIN", "kafka_username": "wat", "kafka_password": password, "kafka_ca": ca, "s3_ca": ca}
    with broker, minio:
        Directory(settings := load_settings(**kafka, **s3, **user))
        with closing(Sender(settings)) as sender:
            assert sender.deliver([Record(b"door")]) == [0]
        with pytest.raises(UnavailableError) as refused:
            Sender(load_settings(**kafka, **user | {"kafka_password": "a wrong secret"})).connect()
        assert "secret" not in str(refused.value)
        with pytest.raises(StorageError, match="SSLError"):
            Bucket(load_settings(**s3)).names()
        with pytest.raises(StorageError, match="SignatureDoesNotMatch"):
            Bucket(load_settings(**s3 | {"s3_secret_key": "wrong"}, s3_ca=ca)).names()


def as_pkcs8(pem):
    """Java reads only PKCS #8."""
    key = forms.load_pem_private_key(pem, None)
    return key.private_bytes(forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption())


def test_the_sandbox_keeps_to_loopback_and_stops_cleanly(broker, minio, tmp_path):
    with subprocess.Popen([WAT, "sandbox", tmp_path], stdout=subprocess.PIPE) as sandbox:
        try:
            assert b"Kafka is at" in sandbox.stdout.readline()
            Directory(load_settings(**tomllib.loads((tmp_path / "wat.toml").read_text())))
            eventually(lambda: any(child.name() == "raylet" for child in psutil.Process(sandbox.pid).children(True)))
            children = psutil.Process(sandbox.pid).children(recursive=True)
            addresses = {link.laddr.ip for child in children for link in child.net_connections()}
        finally:
            sandbox.terminate()
            sandbox.communicate(timeout=60)
    assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
    assert sandbox.returncode == 0
    eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))
