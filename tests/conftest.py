import itertools
import json
import os

import pytest
from hypothesis import settings

import media
import tiny
from programs import SHARED, installed
from wat_pipeline import Watcher
from wat_pipeline.models.models import Models
from wat_pipeline.settings import load_settings
from wat_services.bench.server import running_server
from wat_services.sandbox import parts

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _no_user_settings(tmp_path_factory):
    """Neither the developer's settings nor their stored memory take part in any test."""
    home = tmp_path_factory.mktemp("home")
    (home / "wat.toml").touch()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("WAT_")]:
            patch.delenv(name)
        patch.setenv("WAT_CONFIG", str(home / "wat.toml"))
        patch.setenv("WAT_DATA_DIR", str(home / "data"))
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    program, settings = installed(parts.object_store, tmp_path_factory.mktemp("minio"))
    with program:
        yield program, settings


@pytest.fixture(scope="session")
def s3(minio):
    """The settings of a real MinIO. It is shared, so add a prefix of your own to `s3_url`."""
    return minio[1]


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    program, settings = installed(parts.broker, tmp_path_factory.mktemp("kafka"))
    with program:
        yield program, settings


@pytest.fixture(scope="session")
def new_fleet(broker, s3):
    """Gives settings with a topic and a prefix that no other test has."""
    names = (f"fleet{number}" for number in itertools.count())

    def settings():
        name = next(names)
        return {**broker[1], **s3, "s3_url": f"{s3['s3_url']}/{name}", "kafka_topic": name, "kafka_partitions": 4}

    return settings


@pytest.fixture(scope="session")
def start_server(tiny_settings, tmp_path_factory):
    """Starts `wat serve` with tiny models. Keywords are settings."""

    def start(*arguments, data_dir=None, **settings):
        folder = data_dir or tmp_path_factory.mktemp("server")
        return running_server(folder, arguments, {**tiny_settings, "time_zone": "Europe/Oslo", **settings})

    return start


@pytest.fixture(scope="session")
def shared():
    if not (SHARED / "footage").is_dir():
        pytest.skip("needs the test footage: set WAT_TEST_DATA")
    return SHARED


@pytest.fixture(scope="session")
def tiny_settings(tmp_path_factory, _no_user_settings):
    return {
        "descriptor_model": tiny.siglip(tmp_path_factory.mktemp("siglip")),
        "model": tiny.smolvlm(tmp_path_factory.mktemp("smolvlm")),
        "device": "cpu",
        "dtype": "float32",
        "answer_tokens": 4,
    }


@pytest.fixture(scope="session")
def tiny_models(tiny_settings):
    return Models(load_settings(**tiny_settings))


@pytest.fixture
def tiny_environment(monkeypatch, tiny_settings, tmp_path):
    for name, value in {**tiny_settings, "data_dir": tmp_path / "data"}.items():
        monkeypatch.setenv(f"WAT_{name.upper()}", str(value))


@pytest.fixture
def open_watcher(tmp_path, tiny_settings, tiny_models):
    """Opens watchers with tiny models, all on one data folder unless told otherwise."""
    return lambda **given: Watcher(models=tiny_models, **{**tiny_settings, "data_dir": tmp_path / "data", **given})


@pytest.fixture
def watcher(open_watcher):
    return open_watcher()


@pytest.fixture
def colours(tmp_path):
    """Six seconds: red, green from 2 s and blue from 4 s."""
    pictures = [media.scene(colour) for colour in (media.RED, media.GREEN, media.BLUE) for _ in range(10)]
    return media.write_video(tmp_path / "colours.mp4", pictures, fps=5)


@pytest.fixture
def labelled_clips(tmp_path, tiny_environment):
    clips = []
    for number in range(3):
        media.write_video(tmp_path / f"{number}.mp4", [media.mosaic(10 * number + s, tiles=20) for s in range(6)])
        question = {"question": "What was it?", "options": ["this", "that"], "answer": 0}
        questions = [{**question, "kind": "past"}, {**question, "kind": "now", "ask_at": 3}]
        clips.append(
            {"file": f"{number}.mp4", "events": [{"text": "tiles", "spans": [[1, 4]]}], "questions": questions}
        )
    (tmp_path / "labels.json").write_text(json.dumps({"clips": clips}), encoding="utf-8-sig")
    return tmp_path
