import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

import media
from programs import listening
from wat_pipeline import ModelError
from wat_pipeline.models.hardware import SMALL_VLM
from wat_services.sandbox.programs import free_port


@pytest.fixture
def real_server():
    port = free_port()
    command = [Path(sys.executable).with_name("transformers"), "serve", SMALL_VLM]
    with listening([*command, "--host", "127.0.0.1", "--port", str(port), "--device", "cpu"], port):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture
def scripted_server():
    """Answers every request with `status` and `body`, and records the headers."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.headers.append(self.headers)
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(server.status)
            self.send_header("Content-Length", str(len(server.body)))
            self.end_headers()
            self.wfile.write(server.body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.headers, server.url = 200, [], f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def saying(text, finish_reason="stop"):
    return f"data: {json.dumps({'choices': [{'delta': {'content': text}, 'finish_reason': finish_reason}]})}\n\n"


def ask(open_watcher, options=None, **settings):
    watcher = open_watcher(**settings)
    watcher.add_frame("door", media.jpeg(media.scene(media.RED).resize((512, 64))), 0)
    return watcher.ask("door", "What is the main colour of the picture?", options)


@pytest.mark.models
def test_a_real_server_answers_from_the_evidence(open_watcher, real_server):
    settings = {"api_url": real_server, "model": SMALL_VLM, "answer_tokens": 16}
    assert "red" in ask(open_watcher, **settings).text.lower()
    assert ask(open_watcher, ["Blue", "Red", "Green"], **settings).choice == 1


@pytest.mark.parametrize("reply", ["B", " B.", "Answer: B", "(B) A dog", "A look shows that it is **B**", "A dog"])
def test_the_choice_is_read_from_the_reply(open_watcher, scripted_server, reply):
    scripted_server.body = saying(reply)
    assert ask(open_watcher, ["A cat", "A dog"], api_url=scripted_server.url).choice == 1


@pytest.mark.parametrize(
    ("body", "message"),
    [(saying("No idea"), "chose none"), (saying("B", None), "did not finish"), ("<html>", "did not finish")],
)
def test_no_answer_is_made_up(open_watcher, scripted_server, body, message):
    scripted_server.body = body
    with pytest.raises(ModelError, match=message):
        ask(open_watcher, ["A cat", "A dog"], api_url=scripted_server.url)


def test_only_wats_own_key_is_sent(open_watcher, scripted_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-service")
    scripted_server.body = saying("Red")
    ask(open_watcher, api_url=scripted_server.url)
    ask(open_watcher, api_url=scripted_server.url, api_key="ours")
    assert [headers["Authorization"] for headers in scripted_server.headers] == ["Bearer no-key", "Bearer ours"]


def test_errors_hold_no_secrets(open_watcher, scripted_server):
    scripted_server.status, scripted_server.body = 401, json.dumps({"error": {"message": "Wrong key: hunter2"}})
    with pytest.raises(ModelError, match="Wrong key") as refused:
        ask(open_watcher, api_url=scripted_server.url, api_key="hunter2")
    with pytest.raises(ModelError, match=r"127\.0\.0\.1") as absent:
        ask(open_watcher, api_url=f"http://me:hunter2@127.0.0.1:{free_port()}/v1")
    assert "hunter2" not in f"{refused.value} {absent.value}"
