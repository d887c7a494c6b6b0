"""What a keeper makes of the records that reach it."""

import shutil
import time
from contextlib import closing
from pathlib import Path

import grpc
import pytest
from kafka import KafkaAdminClient, KafkaProducer, TopicPartition

import media
from media import T0
from programs import eventually
from wat_pipeline import InputError, StorageError
from wat_pipeline.storage.archive import latest_checkpoint
from wat_pipeline.storage.bucket import Bucket
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_protos.keeper.v1.keeper_pb2_grpc import KeeperServiceStub
from wat_protos.v1 import wat_pb2 as pb
from wat_services.broker.records import MAX_PICTURE_BYTES, Record
from wat_services.broker.sender import Sender
from wat_services.fleet.directory import Directory
from wat_services.fleet.dispatch import order, sealed
from wat_services.fleet.identity import NAME, Identity

pytestmark = pytest.mark.fleet

PICTURES = [picture for picture, _ in media.busy(range(12))]


def command(rig, stream, identity=None, **action):
    record = order(identity or rig.directory.identity, stream, wire.Command(**action), 0)
    return rig.send(record.key, record.value, partition=0, **record.headers)


def status(rig, stream):
    return pb.Status.FromString(rig.call(stream, wire.GetStatusesRequest(streams=[stream])).statuses[0])


def test_bad_records_become_dead_letters_and_hold_up_nothing(open_rig):
    rig, stranger = open_rig(max_streams=1).start(), Identity()
    stranger.establish()
    rig.send("door", PICTURES[0], T0, 0)
    eventually(lambda: rig.spans("door"))
    bad = {
        "has no key": rig.send(None, PICTURES[1], T0, 0),
        "not UTF-8": rig.send(b"\xff", PICTURES[1], T0, 0),
        "printable characters": rig.send("a\nb", PICTURES[1], T0, 0),
        "is empty": rig.send("door", b"", T0 + 1, 0),
        "is empty.": rig.send("door", None, T0 + 1, 0),
        "incomplete or damaged": rig.send("door", PICTURES[1][:700], T0 + 1, 0),
        "limit is 4,194,304": rig.send("door", bytes(MAX_PICTURE_BYTES + 1), T0 + 1, 0),
        "written as text": rig.send("door", PICTURES[1], None, 0, captured_at_ms=(1000 * T0).to_bytes(8)),
        "from 2000": rig.send("door", PICTURES[1], T0 / 1000, 0),
        "a minute from now": rig.send("door", PICTURES[1], time.time() + 3600, 0),
        "25 bytes": rig.send("door", PICTURES[1], T0 + 1, 0, wat_changed=b"x"),
        "seal is not": command(rig, "door", stranger, delete=True),
        "max_streams is 1": rig.send("yard", PICTURES[1], T0, 0),
    }
    appended_at = rig.send("door", media.encoded(media.mosaic(2), "PNG"), None, 0).timestamp / 1000
    eventually(lambda: len(rig.spans("door")) == 2)
    assert rig.spans("door") == [(T0, T0), (appended_at, appended_at)]
    dead = eventually(lambda: len(found := rig.records(f"{rig.settings.kafka_topic}.dead")) == len(bad) and found)
    reasons = {headers["wat_origin"]: headers["wat_reason"] for headers in (dict(record.headers) for record in dead)}
    for words, sent in bad.items():
        assert words in reasons[b"0/%d" % sent.offset].decode()
    assert (rig.state("door").counters.unreadable, rig.state("door").counters.mistimed) == (3, 2)


@pytest.mark.parametrize("compression", ["gzip", "snappy", "lz4", "zstd"])
def test_compressed_batches_and_transactions(rig, compression):
    options = {
        "bootstrap_servers": rig.settings.kafka,
        "compression_type": compression,
        "transactional_id": compression,
    }
    with closing(KafkaProducer(**options)) as producer:
        producer.init_transactions()
        for second, finish in enumerate([producer.commit_transaction, producer.abort_transaction] * 2):
            producer.begin_transaction()
            headers = [("captured_at_ms", b"%d000" % (T0 + second))]
            producer.send(rig.settings.kafka_topic, PICTURES[second], b"door", headers).get(30)
            finish()
    eventually(lambda: rig.spans("door", T0) == [(0, 2), (2, 2)])


def test_a_frame_that_was_sent_before_it_was_forgotten_stays_forgotten(rig):
    rig.send("door", PICTURES[0], T0, 0)
    eventually(lambda: rig.spans("door"))
    ordered_at = command(rig, "door", forget=wire.Window(since=T0 + 1, until=T0 + 5)).timestamp / 1000
    for offset, (second, sent_at) in enumerate([(2, ordered_at - 1), (9, ordered_at - 1), (3, ordered_at + 1)]):
        origin = wire.Seal(forwarded_from=wire.Origin(partition=1, offset=offset, appended_at=sent_at))
        late = sealed(rig.directory.identity, Record(b"door"), origin, 0)
        for _ in range(2):
            rig.send("door", PICTURES[second], T0 + second, 0, **late.headers)
    eventually(lambda: [time for time, _ in rig.spans("door", T0)] == [0, 3, 9])
    assert rig.state("door").counters.admitted == 3


def test_a_replay_of_the_whole_log_changes_nothing(rig):
    for stream in ("door", "gone"):
        for second in range(6):
            rig.send(stream, PICTURES[second], T0 + second, 0)
    command(rig, "door", forget=wire.Window(since=T0 + 1, until=T0 + 2))
    command(rig, "gone", delete=True)
    rig.send("door", PICTURES[6], T0 + 6, 1)
    eventually(lambda: len(rig.spans("door")) == 5)
    before = rig.spans("door"), rig.state("door").counters
    rig.stop()
    with closing(KafkaAdminClient(bootstrap_servers=rig.settings.kafka)) as admin:
        admin.delete_groups([f"{rig.settings.kafka_topic}.keepers"])
    rig.start()
    eventually(lambda: len(rig.records(rig.settings.kafka_topic)) > 16)
    eventually(lambda: all(held.has_caught_up for held in rig.node.holdings.partitions.values()))
    assert (rig.spans("door"), rig.state("door").counters) == before
    assert rig.spans("gone") == []
    assert list(rig.directory.catalog.refresh().streams) == ["door"]


def test_frames_that_expired_unread_show_as_a_gap(rig):
    for second in range(2):
        rig.send("door", PICTURES[0], T0 + second, 0)
    eventually(lambda: rig.spans("door", T0) == [(0, 1)])
    rig.stop()
    lost = rig.send("door", PICTURES[1], T0 + 2, 0)
    with closing(KafkaAdminClient(bootstrap_servers=rig.settings.kafka)) as admin:
        admin.delete_records({TopicPartition(lost.topic, 0): lost.offset + 1})
    rig.send("door", PICTURES[0], T0 + 3, 0)
    rig.start()
    eventually(lambda: rig.spans("door", T0) == [(0, 1), (3, 3)])
    assert [period.kind for period in rig.read("door", lambda keeper: keeper.memory.timeline())] == ["kept", "gap"]


def test_a_paused_stream_takes_nothing_from_the_log(rig):
    rig.send("door", PICTURES[0], T0, 0)
    eventually(lambda: rig.spans("door"))
    for second, edit in ((1, lambda catalog: catalog.paused.add("door")), (2, lambda catalog: catalog.paused.clear())):
        rig.directory.catalog.change(edit)
        rig.call("door", wire.FollowCatalogRequest())
        rig.send("door", PICTURES[second], T0 + second, 0)
    eventually(lambda: [time for time, _ in rig.spans("door", T0)] == [0, 2])


def test_a_damaged_stream_harms_no_other_and_can_be_deleted(rig):
    rig.send("door", PICTURES[0], T0, 0)
    eventually(lambda: rig.spans("door"))
    rig.stop()
    store = rig.directory.store_of("door")
    store.delete(name := latest_checkpoint(store))
    store.create(name, b"?")
    for stream in ("door", "yard"):
        rig.send(stream, PICTURES[1], T0 + 1, 0)
    rig.start()
    eventually(lambda: rig.spans("yard"))
    assert (status(rig, "door").state, "damaged" in status(rig, "door").problem) == (pb.Status.STATE_STALLED, True)
    with pytest.raises(StorageError, match="damaged"):
        rig.call("door", wire.GetFrameRequest(stream="door"))
    assert [record.value for record in eventually(lambda: rig.records(f"{rig.settings.kafka_topic}.dead"))] == [
        PICTURES[1]
    ]
    rig.call("door", wire.AwaitRecordRequest(offset=command(rig, "door", delete=True).offset, is_command=True))
    rig.send("door", PICTURES[2], T0 + 2, 0)
    eventually(lambda: rig.spans("door", T0) == [(2, 2)] and "door" in rig.directory.catalog.refresh().streams)


def test_a_folder_from_one_machine_works_once_it_is_in_the_bucket(open_rig, open_watcher, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "storage/format_1", tmp_path / "data")
    watcher, rig = open_watcher(), open_rig()
    watcher.add_frames("door", media.live(range(3)))
    bucket = Bucket(rig.settings)
    for file in filter(Path.is_file, (tmp_path / "data").rglob("*")):
        bucket.create(file.relative_to(tmp_path / "data").as_posix(), file.read_bytes())
    rig.start()
    assert sorted(rig.directory.catalog.refresh().streams) == watcher.streams()
    for stream in watcher.streams():
        assert rig.read(stream, lambda keeper: keeper.frames(keeper.memory.entries.rows)) == watcher.frames(stream)
    rig.send("door", PICTURES[3], T0 + 3)
    eventually(lambda: rig.spans("door", T0) == [(0, 1), (1, 2), (2, 3), (3, 3)])


def test_a_keeper_connects_to_its_streams_cameras_and_a_delete_is_final(rig, colours):
    rig.directory.catalog.change(lambda catalog: catalog.connect("door", str(colours), 10))
    rig.directory.settle({"door": 0})
    eventually(lambda: rig.state("door").counters.repeated >= 1 and len(rig.spans("door")) >= 2)
    assert status(rig, "door").state == pb.Status.STATE_LIVE
    rig.call("door", wire.AwaitRecordRequest(offset=command(rig, "door", delete=True).offset, is_command=True))
    time.sleep(3)
    assert (rig.spans("door"), rig.directory.catalog.refresh().streams) == ([], {})


def test_a_keeper_answers_only_its_own_fleet(rig):
    trusted = grpc.ssl_channel_credentials(rig.directory.identity.certificate.encode())
    address, options = rig.directory.holder(0), [("grpc.ssl_target_name_override", NAME)]
    for channel in (grpc.insecure_channel(address), grpc.secure_channel(address, trusted, options)):
        with channel, pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            KeeperServiceStub(channel).GetStatuses(wire.GetStatusesRequest(), timeout=10)


def test_topics_get_limits_and_an_unfit_one_is_refused(open_rig):
    rig = open_rig(kafka_retention="2h", kafka_partition_bytes="1GB")
    assert rig.directory.topic.longest_life_s == 3 * 3600 + 360
    with closing(KafkaAdminClient(bootstrap_servers=rig.settings.kafka)) as admin:
        admin.create_topics(["stock"], wait_for_metadata=True)
    with pytest.raises(InputError, match=r"needs message\.timestamp\.type=LogAppendTime and max\.message\.bytes"):
        Directory(rig.settings.model_copy(update={"kafka_topic": "stock"}))
    with closing(Sender(rig.settings)) as sender:
        assert sender.deliver([Record(b"door", bytes(MAX_PICTURE_BYTES))]) == [0]
