import base64
import http.client
import io
import json
import socketserver
import ssl
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import av
import numpy as np
import pytest
import trustme
from PIL import Image

import media
from cameras import ENCODED_HUB_PASSWORD, ENCODED_PASSWORD, HUB_PASSWORD, PASSWORD, http_camera, mediamtx, publishing
from programs import WAT, eventually, listening, program, run
from wat_pipeline import InputError
from wat_pipeline.sources.live import LiveSource
from wat_protos.v1 import wat_pb2 as pb
from wat_services.client import Client
from wat_services.sandbox.programs import free_port

LOGIN = {"username": "me", "password": PASSWORD}
LIVE, STALLED = pb.Status.STATE_LIVE, pb.Status.STATE_STALLED


def when(client, stream, condition):
    return eventually(lambda: condition(status := client.get_stream(stream).status) and status, 60)


def frames(client, stream):
    return [part for part in client.export(stream) if isinstance(part, pb.Frame)]


def kinds(client, stream):
    return [part.kind for part in client.export(stream) if isinstance(part, pb.Period)]


@pytest.fixture
def client(start_server):
    with start_server() as server:
        yield server.client
    assert not any(secret in server.log.read_text() for secret in ("p@ss", "p%40ss", "hunter2"))


def test_a_stalled_camera_is_reported_and_retried_while_others_go_on(client):
    with http_camera() as good, http_camera() as faulty:
        client.add_stream("good", source=f"http://me:{ENCODED_PASSWORD}@{good.host}/video")
        client.add_stream("faulty", source=f"http://{faulty.host}/video", **LOGIN)
        client.add_stream("silent", source=f"http://me:hunter2@{faulty.host}/silent")
        client.add_stream("wrong", source=f"http://me:hunter2@{good.host}/video?key=hunter2")
        client.add_stream("mute rtsp", source=f"rtsp://me:hunter2@127.0.0.1:{free_port()}/hunter2")
        when(client, "faulty", lambda status: status.frames >= 2)
        faulty.stalled = True
        for stream in ("faulty", "silent", "wrong", "mute rtsp"):
            assert when(client, stream, lambda status: status.problem).state == STALLED
        assert "401" in client.get_stream("wrong").status.problem
        assert not any(secret in str(client.list_streams()) for secret in ("p@ss", "p%40ss", "hunter2"))
        assert len(good.connections) < 20  # The wrong password is tried less and less often.

        faulty.stalled = False
        when(client, "faulty", lambda status: status.state == LIVE)
        eventually(lambda: kinds(client, "faulty") == [pb.Period.KIND_KEPT, pb.Period.KIND_GAP, pb.Period.KIND_KEPT])
        assert kinds(client, "good") == [pb.Period.KIND_KEPT]

    for frame in frames(client, "good"):  # Each picture is made from the second in which it was sent.
        seen = np.asarray(Image.open(io.BytesIO(frame.jpeg)), int)
        assert min(abs(seen - media.mosaic(int(frame.time) + late)).mean() for late in (-1, 0, 1)) < 10


def test_pausing_disconnects_and_a_new_source_never_gets_the_old_password(client):
    with http_camera() as camera:
        client.add_stream("door", source=f"http://{camera.host}/video", **LOGIN)
        when(client, "door", lambda status: status.frames)
        client.pause_stream("door")
        time.sleep(1)
        paused = client.get_stream("door").status.last_frame_time
        time.sleep(2.5)
        assert client.get_stream("door").status.last_frame_time == paused
        client.resume_stream("door")
        when(client, "door", lambda status: status.last_frame_time > paused)
        client.update_stream("door", source=f"http://{camera.host}/other")
        when(client, "door", lambda status: "401" in status.problem)


def test_a_playlist_cannot_name_a_local_file(client, tmp_path):
    private = media.write_video(tmp_path / "private.ts", [media.mosaic(seed) for seed in range(5)])
    with http_camera() as camera:
        camera.page = f"#EXTM3U\n#EXT-X-TARGETDURATION:5\n#EXTINF:5,\n{private.as_uri()}\n#EXT-X-ENDLIST\n"
        client.add_stream("door", source=f"http://{camera.host}/list.m3u8", **LOGIN)
        assert when(client, "door", lambda status: status.problem).frames == 0


def test_a_cameras_certificate_is_checked_unless_told_otherwise(client):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with http_camera(context) as camera:
        client.add_stream("door", source=f"https://{camera.host}/video", **LOGIN)
        when(client, "door", lambda status: status.problem)
        assert camera.connections == []
        client.update_stream("door", insecure_tls=True)
        when(client, "door", lambda status: status.frames)


def test_a_file_plays_in_real_time_and_again_after_a_restart(start_server, colours, tmp_path):
    with start_server(f"door={colours}", data_dir=tmp_path / "data") as server:
        when(server.client, "door", lambda status: status.frames >= 4)
        times = [frame.time for frame in frames(server.client, "door")]
        assert np.diff(times[:4]) == pytest.approx([2, 2, 2], abs=0.5)
    restarted = time.time()
    with start_server(data_dir=tmp_path / "data") as server:
        assert (
            when(server.client, "door", lambda status: status.last_frame_time > restarted).oldest_frame_time == times[0]
        )


def test_a_webcam_is_opened_with_the_systems_driver(monkeypatch, colours):
    opened, real = [], av.open
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(av, "open", lambda device, format, **_: opened.append((device, format)) or real(colours))
    assert next(LiveSource("webcam:2").samples(threading.Event())).time == pytest.approx(time.time(), abs=10)
    assert opened == [("/dev/video2", "v4l2")]


def test_the_whole_password_reaches_an_rtsp_camera():
    requests = []

    class Challenger(socketserver.StreamRequestHandler):
        def handle(self):
            while self.rfile.readline():
                requests.append(headers := http.client.parse_headers(self.rfile))
                challenge = f'CSeq: {headers["CSeq"]}\r\nWWW-Authenticate: Basic realm="camera"'
                self.wfile.write(f"RTSP/1.0 401 Unauthorized\r\n{challenge}\r\n\r\n".encode())

    with socketserver.TCPServer(("127.0.0.1", 0), Challenger) as camera:
        threading.Thread(target=camera.handle_request).start()
        source = LiveSource(f"rtsp://127.0.0.1:{camera.server_address[1]}/door", **LOGIN)
        with pytest.raises(InputError, match="401"):
            next(source.samples(threading.Event()))
    assert base64.b64decode(requests[-1]["Authorization"].removeprefix("Basic ")).decode() == f"me:{PASSWORD}"


@pytest.mark.cameras
def test_rtsp_and_hls_with_an_awkward_password(client, tmp_path):
    pictures = [media.mosaic(number // 10) for number in range(100)]
    with mediamtx(tmp_path) as hub, publishing(f"rtsp://{hub.rtsp}/door", pictures):
        client.add_stream("apart", source=f"rtsp://{hub.rtsp}/door", username="me", password=HUB_PASSWORD)
        client.add_stream("encoded", source=f"rtsp://me:{ENCODED_HUB_PASSWORD}@{hub.rtsp}/door")
        client.add_stream("hls", source=f"http://{hub.hls}/door/index.m3u8", username="me", password=HUB_PASSWORD)
        for stream in ("apart", "encoded", "hls"):
            assert when(client, stream, lambda status: status.frames >= 6).state == LIVE
            assert np.median(np.diff([frame.time for frame in frames(client, stream)])) == pytest.approx(1, abs=0.2)


@pytest.mark.cameras
@pytest.mark.models
def test_earlier_footage_is_answered_about_after_the_camera_and_the_server_were_killed(shared, tmp_path):
    grpcurl, camera_port, port, data_dir = program("grpcurl"), free_port(), free_port(), tmp_path / "data"
    serve = [WAT, "serve", "--listen", f"127.0.0.1:{port}", "--data-dir", data_dir]

    def play(clip, *arguments):
        with av.open(shared / f"footage/clips/{clip}.mp4") as container:
            pictures = [frame.to_image() for frame in container.decode(video=0)]
        stack.enter_context(mediamtx(tmp_path, camera_port))
        stack.enter_context(publishing(f"rtsp://127.0.0.1:{camera_port}/door", pictures))
        process, started = stack.enter_context(listening([*serve, *arguments], port)), time.time()
        eventually(lambda: (data_dir / "server/address").exists())
        when(Client(data_dir=data_dir), "door", lambda status: status.last_frame_time > started + 10)
        return process

    with ExitStack() as stack:
        process = play("football_juggling", f"door=rtsp://me:{ENCODED_HUB_PASSWORD}@127.0.0.1:{camera_port}/door")
        assert "p%40ss" not in Path(f"/proc/{process.pid}/cmdline").read_text()
    killed = time.time()
    with ExitStack() as stack:
        play("cup_game")
        request = json.dumps({"stream": "door", "question": "What was the man on the grass playing with?"})
        header = f"authorization: Bearer {(data_dir / 'server/token').read_text()}"
        output = run(
            grpcurl, "-plaintext", "-H", header, "-d", request, f"127.0.0.1:{port}", "wat.v1.ReasonerService/Ask"
        )
    first, *_, last = json.loads("[" + output.replace("}\n{", "},{") + "]")
    assert "ball" in last["outcome"]["text"]
    assert all(killed - 60 < frame["time"] < killed for frame in first["evidence"]["frames"])
