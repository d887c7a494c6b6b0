import hashlib
import json
import os
import sys

import pytest

import media
from media import T0
from programs import PATH, PROJECT, program, refusal, run, wat
from wat_pipeline import InputError, NotFoundError
from wat_services.sandbox.programs import free_port


@pytest.fixture(autouse=True)
def _beside_the_server(server, monkeypatch):
    monkeypatch.setenv("WAT_DATA_DIR", str(server.log.parent))


def test_import_ask_search_hold_export_forget_delete(name, colours, tmp_path, request):
    wat("streams", "add", name, "--label", f"{name}=yes", "--recorder-url", "https://recorder.example/{unix}")
    assert wat("streams", "import", name, colours, "--start", "2023-11-14T23:13:20", "--json")["frames"] == 6
    assert wat("ask", name, "What is it now?", "--option", "a", "--option", "a", "--at", T0 + 1).splitlines() == [
        "a",
        "Evidence: 2023-11-14 23:13:20 CET",
        f"https://recorder.example/{T0}",
    ]
    hits = wat("search", "--label", f"{name}=yes", "red", "--json", "--save", tmp_path / "hits")["hits"]
    assert sorted((hit["stream"], hit["time"] - T0) for hit in hits) == [(name, 0), (name, 2), (name, 4)]
    assert len(list((tmp_path / "hits").iterdir())) == 3
    assert name in wat("search", "--all", "red", "--limit", 1000)

    hold = wat("streams", "hold", name, "--since", T0, "--until", T0 + 1, "--json")
    assert hold["id"] in wat("streams", "status", name)
    with pytest.raises(InputError, match="--yes"):
        wat("streams", "forget", name, "--since", T0 + 2, "--until", T0 + 3)
    said = wat("streams", "forget", name, "--since", T0 + 2, "--until", T0 + 3, "--yes")
    assert said.startswith("Erased 1 frames.")
    assert ("Kafka's own copies will be gone by" in said) == (request.node.callspec.id == "fleet")

    wat("export", name, tmp_path / "case", "--until", T0 + 60)
    manifest = json.loads((tmp_path / "case/manifest.json").read_text())
    assert [period["kind"] for period in manifest["timeline"]] == ["kept", "thinned", "kept", "gap"]
    assert [frame["time_iso"][11:] for frame in manifest["frames"]] == ["23:13:20.000+01:00", "23:13:24.000+01:00"]
    for frame in manifest["frames"]:
        assert hashlib.sha256((tmp_path / "case" / frame["file"]).read_bytes()).hexdigest() == frame["sha256"]
    with pytest.raises(InputError, match="not empty"):
        wat("export", name, tmp_path / "case")

    wat("streams", "release", name, hold["id"])
    wat("streams", "delete", name, "--yes")
    with pytest.raises(NotFoundError, match="no file or stream"):
        wat("ask", name, "Who came?")


def test_apply_set_pause_and_list(name, tmp_path):
    text = (PROJECT / "examples/streams.toml").read_text().replace("door.example:554", f"127.0.0.1:{free_port()}")
    (tmp_path / "streams.toml").write_text(text, encoding="utf-16", newline="\r\n")
    assert wat("streams", "apply", tmp_path / "streams.toml") == "2 added, 0 changed, 0 unchanged.\n"
    wat("streams", "pause", "door")
    changed = wat("streams", "set", "door", "--max-age", "", "--username", "me", "--json", typed="hunter2\n")
    assert (changed["settings"]["max_age"], changed["status"]["state"]) == (None, "paused")
    assert wat("streams", "list", "--label", "site=oslo").splitlines()[1].split()[:2] == ["door", "paused"]

    (tmp_path / "streams.toml").write_text('[streams.door]\nmax_aeg = "1d"')
    with pytest.raises(InputError, match=r"'max_aeg' of 'door'\. Did you mean max_age"):
        wat("streams", "apply", tmp_path / "streams.toml")


def test_tokens(server, name, monkeypatch, tmp_path):
    secret = wat("token", "create", name, "--stream", "lobby").strip()
    assert {"name": name, "role": "ask", "streams": ["lobby"]} in wat("token", "list", "--json")["tokens"]
    elsewhere = {"env": os.environ | {"WAT_TOKEN": secret, "WAT_DATA_DIR": str(tmp_path), "WAT_SERVER": server.address}}
    assert "needs the admin role" in refusal("token", "list", **elsewhere)
    wat("token", "revoke", name)
    assert "needs a valid token" in refusal("streams", "list", **elsewhere)
    assert "No server answers" in refusal("streams", "list", "--server", f"127.0.0.1:{free_port()}")


def test_asking_a_server_needs_no_torch(admin, name):
    admin.add_frames(name, media.live([0]))
    script = "import sys; sys.modules['torch'] = None; from wat_services.cli.main import main; main()"
    assert "Evidence" in run(sys.executable, "-c", script, "ask", name, "Who came?")


@pytest.fixture
def example_environment(admin, name):
    return os.environ | {"PATH": PATH, "WAT_TOKEN": admin.create_token(name, "admin")}


def test_the_grpcurl_example(server, example_environment, tmp_path):
    program("grpcurl")
    (tmp_path / "van.jpg").write_bytes(media.jpeg(media.mosaic(0)))
    address = server.address.removeprefix("http://")
    output = run(PROJECT / "examples/grpcurl.sh", tmp_path / "van.jpg", address, env=example_environment)
    assert all(word in output for word in ("wat.v1.ReasonerService", "SERVING", '"hits"', '"evidence"', '"outcome"'))


def test_the_go_example(server, admin, name, example_environment):
    go, buf = program("go", "Install Go."), program("buf")
    admin.add_frames(name, media.live([0]))
    options = {"cwd": PROJECT / "examples/go", "env": example_environment}
    run(buf, "generate", **options)
    output = run(go, "run", ".", server.address.removeprefix("http://"), name, "Who came?", **options)
    assert output.split() == ["Evidence:", "2023-11-14T22:13:20Z", *admin.ask(name, "Who came?").text.split()]
