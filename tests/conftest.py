import os
from pathlib import Path

import pytest
from hypothesis import settings

import media
import tiny
from programs import installed
from wat_pipeline import Watcher
from wat_pipeline.models.models import Models
from wat_pipeline.settings import load_settings
from wat_services.sandbox.parts import object_store

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

SHARED = Path(os.environ.get("WAT_TEST_DATA", Path(__file__).parents[2] / "shared")).resolve()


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
def s3(tmp_path_factory):
    """The settings of a real MinIO. It is shared, so add a prefix of your own to `s3_url`."""
    server, settings = installed(object_store, tmp_path_factory.mktemp("minio"))
    with server:
        yield settings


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
