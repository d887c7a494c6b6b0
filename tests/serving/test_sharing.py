"""How streams and questions share one machine."""

import os
import threading
import time
from contextlib import closing
from pathlib import Path

import pytest

import media
from programs import eventually
from wat_pipeline import LimitError
from wat_pipeline.sources.pictures import Sample, open_still
from wat_protos.v1 import wat_pb2 as pb
from wat_services.client import Client, DeadlineError, UnavailableError
from wat_services.local import inbox
from wat_services.local.intake import Intake
from wat_services.local.lane import Lane
from wat_services.local.scheduler import Scheduler


class Clock:
    now = 1000.0

    def monotonic(self):
        return self.now


class CountingDescriber:
    def __init__(self, real):
        self.real, self.batches = real, []

    def describe(self, jpegs, focus):
        self.batches.append(len(jpegs))
        return self.real.describe(jpegs, focus)


def test_a_short_encoder_is_shared_and_only_the_busiest_streams_lose_frames(watcher, monkeypatch):
    monkeypatch.setattr(inbox, "time", clock := Clock())
    describer = CountingDescriber(watcher.describer)
    intake = Intake(describer, batch_size=4, wake=lambda: None)
    intake.lanes = {name: Lane(name, watcher.keepers) for name in [*"ABCDEF", *"xy"]}
    pictures = [open_still(picture, "") for picture, _ in media.busy(range(120))]
    for second in range(120):
        clock.now += 1
        for name, lane in intake.lanes.items():
            lane.inbox.offer(Sample(media.T0 + second, pictures[second if name.isupper() else second // 10]))
        eventually(lambda: not any(lane.saving for lane in intake.lanes.values()))
        intake.step()  # Room for four frames a second, where six and a fifth are new.
        assert max(lane.inbox.lag_s for lane in intake.lanes.values()) <= (15 if second < 45 else 5)
    intake.close()
    busy, quiet = ([watcher.counters(name) for name in names] for names in ("ABCDEF", "xy"))
    assert [(counters.admitted, counters.shed) for counters in quiet] == [(12, 0), (12, 0)]
    assert max(counters.admitted for counters in busy) - min(counters.admitted for counters in busy) <= 3
    assert all(counters.shed > 30 for counters in busy)
    assert describer.batches == [4] * 120


def test_questions_go_first_but_watching_never_starves():
    clock, log = Clock(), []
    scheduler = Scheduler(clock.monotonic)

    def work(what):
        log.append(what)
        clock.now += 0.5
        return True

    for _ in range(8):
        scheduler.questions.submit(lambda: work("q"))
    scheduler.questions.submit(scheduler.stop)
    scheduler.run(lambda: work("w"))
    assert "".join(log) == "qqqqwwqqqqww"


@pytest.fixture(scope="module")
def talkative(start_server):
    """A server whose answers last for many seconds."""
    with start_server(answer_tokens=4096, max_questions=2) as server:
        server.client.add_frames("door", media.live([0]))
        yield server


def cpu_seconds(process):
    with Path(f"/proc/{process.pid}/stat").open() as file:
        return sum(map(int, file.read().rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")


@pytest.mark.parametrize("how", ["cancellation", "deadline"])
def test_leaving_stops_generation(talkative, how):
    if how == "cancellation":
        with closing(talkative.client.ask_steps("door", "Who came?")) as steps:
            assert [next(steps).WhichOneof("step") for _ in range(3)] == ["evidence", "text", "text"]
    else:
        with pytest.raises(DeadlineError):
            Client(data_dir=talkative.log.parent, timeout_s=0.5).ask("door", "Who came?")
    time.sleep(0.3)
    before = cpu_seconds(talkative.process)
    time.sleep(1)
    assert cpu_seconds(talkative.process) - before < 0.3


def test_too_many_questions_are_refused_while_watching_goes_on(talkative):
    client = talkative.client
    with closing(client.ask_steps("door", "Who came?")) as first:
        next(first)
        second = threading.Thread(target=client.search, args=["a van"])
        second.start()
        time.sleep(0.3)
        with pytest.raises(LimitError, match=r"2 questions .* max_questions"):
            client.ask("door", "Who left?")
        client.add_frames("door", media.live([1]))
        assert second.is_alive()
    second.join()


def test_a_damaged_stream_harms_no_other(start_server, tmp_path):
    with start_server(data_dir=tmp_path) as server:
        for name in ("door", "yard"):
            server.client.add_frames(name, media.live([0]))
    (checkpoint,) = tmp_path.glob("streams/door*/*.checkpoint")
    checkpoint.write_bytes(b"")
    with start_server(data_dir=tmp_path) as server:
        with pytest.raises(UnavailableError, match="damaged"):
            server.client.add_frames("door", media.live([1]))
        server.client.add_frames("yard", media.live([1]))
        door, yard = (stream.status for stream in server.client.list_streams().streams)
        assert (door.state, yard.frames) == (pb.Status.STATE_STALLED, 2)
        hits = server.client.search("a van")
        assert (len(hits), hits.unsearched_streams) == (2, ["door"])
        server.client.delete_stream("door")
        server.client.add_frames("door", media.live([2]))


def test_the_server_takes_over_what_the_python_api_stored_and_stops_cleanly(start_server, watcher):
    watcher.add_frames("door", media.live(range(3)))
    with start_server(data_dir=watcher.settings.data_dir) as server:
        server.client.add_frames("door", media.live([3]))
        server.process.terminate()
        server.process.join(30)
        assert server.process.exitcode == 0
    assert len(watcher.frames("door")) == 4
