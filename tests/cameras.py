"""Cameras on loopback: a scripted HTTP one, and the real RTSP server mediamtx."""

import base64
import hashlib
import itertools
import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import av

import media
from programs import listening, program
from wat_services.sandbox.programs import free_port

PASSWORD, ENCODED_PASSWORD = "p@ss:w/rd#1%", "p%40ss%3Aw%2Frd%231%25"
HUB_PASSWORD, ENCODED_HUB_PASSWORD = "p@ssw/rd#1%", "p%40ssw%2Frd%231%25"  # Over RTSP, mediamtx refuses a colon.


class _Handler(BaseHTTPRequestHandler):
    """Motion JPEG with a new picture every second, or else the server's `page`."""

    def do_GET(self):
        camera = self.server
        camera.connections.append(time.monotonic())
        if self.path == "/silent":
            camera.closed.wait()
        elif self.headers["Authorization"] != f"Basic {base64.b64encode(f'me:{PASSWORD}'.encode()).decode()}":
            self._head(401, "WWW-Authenticate", 'Basic realm="camera"')
        elif camera.page:
            self._head(200, "Content-Type", "application/vnd.apple.mpegurl")
            self.wfile.write(camera.page.encode())
        else:
            self._head(200, "Content-Type", "multipart/x-mixed-replace; boundary=frame")
            with suppress(OSError):
                while not camera.closed.wait(0.2):
                    jpeg = media.jpeg(media.mosaic(int(time.time())))
                    head = f"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {len(jpeg)}\r\n\r\n"
                    self.wfile.write(b"" if camera.stalled else head.encode() + jpeg + b"\r\n")

    def _head(self, status, name, value):
        self.send_response(status)
        self.send_header(name, value)
        self.end_headers()

    def log_message(self, *arguments):
        pass


@contextmanager
def http_camera(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as camera:
        if tls:
            camera.socket = tls.wrap_socket(camera.socket, server_side=True)
        camera.connections, camera.closed, camera.stalled, camera.page = [], threading.Event(), False, None
        camera.host = f"127.0.0.1:{camera.server_port}"
        threading.Thread(target=camera.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield camera
        finally:
            camera.closed.set()
            camera.shutdown()


@contextmanager
def mediamtx(folder, port=None):
    """Anyone may publish. Reading needs the user "me" and HUB_PASSWORD."""
    port, hls_port = port or free_port(), free_port()
    hashed = f"sha256:{base64.b64encode(hashlib.sha256(HUB_PASSWORD.encode()).digest()).decode()}"
    settings = {
        **dict.fromkeys(["rtmp", "webrtc", "srt"], False),
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "hlsAddress": f"127.0.0.1:{hls_port}",
        "hlsVariant": "mpegts",
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "me", "pass": hashed, "permissions": [{"action": "read"}]},
        ],
        "paths": {"all_others": None},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    with listening([program("mediamtx"), folder / "mediamtx.yml"], port, cwd=folder):
        yield SimpleNamespace(rtsp=f"127.0.0.1:{port}", hls=f"127.0.0.1:{hls_port}")


@contextmanager
def publishing(url, pictures, rate=10):
    """Send pictures over RTSP in real time, over and over."""
    stop = threading.Event()

    def publish():
        with suppress(av.FFmpegError), av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as out:
            video = out.add_stream("libx264", rate, {"preset": "ultrafast", "tune": "zerolatency", "g": str(rate)})
            video.width, video.height = pictures[0].size
            started = time.monotonic()
            for number, picture in enumerate(itertools.cycle(pictures)):
                if stop.wait(started + number / rate - time.monotonic()):
                    return
                frame = av.VideoFrame.from_image(picture)
                frame.pts = number
                out.mux(video.encode(frame))

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
