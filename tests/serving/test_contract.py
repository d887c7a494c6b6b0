"""What every server must do, whatever its engine. These tests use only the API."""

import asyncio
import time
import unicodedata

import pytest

import media
from media import T0
from programs import eventually
from wat_pipeline import ConflictError, InputError, LimitError, NotFoundError
from wat_protos.v1 import wat_pb2 as pb
from wat_services.client import AsyncClient, ExistsError


def seconds(admin, stream):
    return [part.time - T0 for part in admin.export(stream) if isinstance(part, pb.Frame)]


def test_an_answer_is_evidence_then_text_then_its_outcome(admin, name):
    assert admin.add_frames(name, media.live(range(6))) == []
    first, *middle, last = admin.ask_steps(name, "What is there now?", with_jpegs=True)
    assert [frame.time - T0 for frame in first.evidence.frames] == [3, 4, 5]
    assert first.evidence.frames[0].jpeg == admin.get_frame(name, T0 + 3.5).jpeg
    assert "".join(step.text for step in middle).strip() == last.outcome.text != ""
    assert 0 < last.outcome.evidence_seconds < last.outcome.first_token_seconds < last.outcome.total_seconds
    answer = admin.ask(name, "Who came?", ["a cat", "a dog"], since=T0 + 1, until=T0 + 1.5)
    assert (answer.text, answer.as_of) == (["a cat", "a dog"][answer.choice], T0 + 1.5)
    assert [(frame.time - T0, frame.jpeg) for frame in answer.evidence] == [(1, b"")]


def test_the_async_client_agrees_with_the_blocking_one(server, admin, name):
    async def ask():
        async with AsyncClient(server.address, admin.create_token(name, "admin")) as client:
            await client.add_frames(name, media.live(range(3)))
            with pytest.raises(NotFoundError):
                await client.get_stream("no such stream")
            return await client.ask(name, "Who came?"), [part async for part in client.export(name)]

    answer, parts = asyncio.run(ask())
    assert (answer.text, parts) == (admin.ask(name, "Who came?").text, list(admin.export(name)))


def test_search_one_several_by_label_or_all(admin, name):
    streams = [f"{name}{letter}" for letter in "abc"]
    admin.apply_streams({stream: {"labels": {name: "in" if stream[-1] in "ab" else "out"}} for stream in streams})
    admin.add_stream(f"{name} with no frames", labels={name: "in"})
    for stream in streams:
        admin.add_frames(stream, media.live([900, 901]))

    def found(*arguments, **options):
        hits = admin.search("a van", *arguments, limit=1000, **options)
        assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
        return sorted({hit.frame.stream for hit in hits})

    assert found(streams[:1]) == streams[:1]
    assert found(streams[1:]) == streams[1:]
    assert found(labels={name: "in"}) == streams[:2]
    assert found(streams[1:], labels={name: "in"}) == streams[1:2]
    assert found(since=T0 + 900, until=T0 + 901) == streams
    assert len(admin.search("a van", streams, limit=4)) == 4


def test_bad_frames_are_named_counted_and_block_nothing(admin, name):
    admin.add_stream(name, max_age="1h")
    now, (one, two, three) = time.time() - 10, (picture for picture, _ in media.busy(range(3)))
    frames = [(one, now), (two, now + 365 * 86_400), (two, 5), (two[:700], now + 1), (two, now + 2), (three, None)]
    assert [rejection.index for rejection in admin.add_frames(name, frames)] == [1, 2, 3]
    status = admin.get_stream(name).status
    assert (status.frames, status.counters.mistimed, status.counters.unreadable) == (3, 2, 1)
    assert status.state == pb.Status.STATE_LIVE
    assert status.last_frame_time == pytest.approx(time.time(), abs=30)


def test_an_old_recording_takes_its_place_in_time(admin, name):
    admin.add_frames(name, media.live([1000, 1001]))
    admin.add_frames(name, media.live([10, 11]))
    admin.add_frames(name, media.live([10, 11]))
    assert seconds(admin, name) == [10, 11, 1000, 1001]
    assert admin.get_frame(name).time == T0 + 1001


@pytest.mark.parametrize("stream", ["../../up", "/etc/door", "..", "yard/north.1", "門", "Café", "a%2Fb"])
def test_any_printable_name_works(server, admin, stream):
    admin.add_frames(unicodedata.normalize("NFD", stream), media.live([0]))
    assert admin.get_frame(stream).stream == stream
    assert {path.name for path in server.log.parent.iterdir()} <= {"documents", "log", "server", "streams"}


def test_streams_are_listed_in_pages(admin, name):
    names = [f"{name} é{number:03}" for number in range(250)]
    streams = {stream: {"labels": {name: "yes"}} for stream in names}
    assert admin.apply_streams(streams).added == 250
    outcome = admin.apply_streams(streams | {names[0]: {"labels": {name: "yes"}, "max_age": "2d"}})
    assert (outcome.added, outcome.changed, outcome.unchanged) == (0, 1, 249)
    pages = [admin.list_streams({name: "yes"})]
    while pages[-1].next_page_token:
        pages.append(admin.list_streams({name: "yes"}, page_token=pages[-1].next_page_token))
    assert [len(page.streams) for page in pages] == [100, 100, 50]
    assert [stream.settings.name for page in pages for stream in page.streams] == names


def test_applying_is_all_or_none(admin, name):
    with pytest.raises(InputError, match=f"'{name}b'"):
        admin.apply_streams({f"{name}a": {}, f"{name}b": {"source": "file:///etc/hostname"}})
    with pytest.raises(NotFoundError):
        admin.get_stream(f"{name}a")


def test_settings_are_inherited_changed_and_cleared(admin, name):
    template = "https://recorder.example/{stream}?t={iso}&ms={unix_ms}"
    assert admin.add_stream(f"{name}/&", recorder_url=template, labels={"a": "b"}).time_zone == "Europe/Oslo"
    with pytest.raises(ExistsError):
        admin.add_stream(f"{name}/&")
    stream = admin.update_stream(f"{name}/&", time_zone="Asia/Tokyo", labels=None)
    assert (stream.time_zone, dict(stream.settings.labels)) == ("Asia/Tokyo", {})
    admin.add_frames(f"{name}/&", media.live([0]))
    (frame,) = admin.ask(f"{name}/&", "Who came?").evidence
    link = f"https://recorder.example/{name}%2F%26?t=2023-11-15T07%3A13%3A20%2B09%3A00&ms={T0}000"
    assert (frame.recorder_url, frame.time_zone) == (link, "Asia/Tokyo")


def test_a_paused_stream_refuses_frames_and_still_answers(admin, name):
    admin.add_frames(name, media.live([0]))
    assert admin.pause_stream(name).status.state == pb.Status.STATE_PAUSED
    with pytest.raises(ConflictError, match="paused"):
        admin.add_frames(name, media.live([1]))
    assert admin.ask(name, "Who came?").evidence
    admin.resume_stream(name)
    admin.add_frames(name, media.live([2]))
    assert seconds(admin, name) == [0, 2]


def test_forget_hold_and_delete(admin, name):
    admin.add_frames(name, media.live([*range(10), 100]))
    hold = admin.add_hold(name, T0 + 7, T0 + 8, "case 12")
    assert list(admin.get_stream(name).status.holds) == [hold]
    for erase in (lambda: admin.forget(name, T0, T0 + 7), lambda: admin.delete_stream(name)):
        with pytest.raises(ConflictError, match=hold.id):
            erase()
    assert admin.forget(name, T0 + 2, T0 + 4) == 3
    assert sorted(hit.frame.time - T0 for hit in admin.search("a van", [name], 99)) == [0, 1, 5, 6, 7, 8, 9, 100]
    with pytest.raises(NotFoundError):
        admin.get_frame(name, T0 + 3)
    periods = [part for part in admin.export(name, since=T0 + 1, until=T0 + 50) if isinstance(part, pb.Period)]
    assert [(pb.Period.Kind.Name(p.kind), round(p.start - T0), round(p.end - T0)) for p in periods] == [
        ("KIND_KEPT", 1, 2),
        ("KIND_THINNED", 2, 5),
        ("KIND_KEPT", 5, 9),
        ("KIND_GAP", 9, 50),
    ]
    admin.release_hold(name, hold.id)
    admin.delete_stream(name)
    with pytest.raises(NotFoundError):
        admin.ask(name, "Who came?")
    admin.add_frames(name, media.live([200]))
    assert seconds(admin, name) == [200]


def test_old_frames_expire_unless_held(admin, name):
    now = int(time.time()) - T0
    admin.add_frames(name, media.live([now - 7200, now - 7000, now - 10]))
    admin.add_hold(name, T0 + now - 7200, T0 + now - 7199)
    admin.update_stream(name, max_age="1h")
    eventually(lambda: seconds(admin, name) == [now - 7200, now - 10])


def test_a_smaller_disk_budget_takes_effect_at_once(admin, name):
    for start in (0, 60, 120):
        admin.add_frames(name, media.live(range(start, start + 60), size=(640, 480), tiles=60))
    before = admin.get_stream(name).status
    after = admin.update_stream(name, disk_budget="10MB").status
    assert before.bytes > 10e6 > after.bytes > 5e6
    assert before.frames_per_hour == pytest.approx(3600, rel=0.02)
    assert after.frames_per_hour == pytest.approx(3600 * after.frames / 180, rel=0.02)


def test_refusals_state_their_limit(admin, name):
    with pytest.raises(LimitError, match="16777216"):
        admin.add_frames(name, [(bytes(17 * 2**20), None)])
    with pytest.raises(LimitError, match="limit is 1,000"):
        admin.add_frames(name, [(b"x", None)] * 1001)
    with pytest.raises(LimitError, match="max_streams is 1000"):
        admin.apply_streams({f"{name} {number}": {} for number in range(1001)})
    with pytest.raises(InputError, match="at most 1000"):
        admin.search("a van", limit=1001)
    with pytest.raises(InputError, match=r"name needs .* not 'a\\nb'"):
        admin.add_frames("a\nb", [])
    with pytest.raises(InputError, match="page token"):
        admin.list_streams(page_token="?")
