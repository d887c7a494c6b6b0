import pytest

from wat_pipeline import InputError
from wat_pipeline.settings import load_settings

TEXT = '# Café\nprofile = "paper"\ndisk_budget = "1.5 GB"\nmodel = "modèle"\nignore = [[0, 0, 0.25, 0.1]]\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    (tmp_path / "wat.toml").write_bytes(TEXT.replace("\n", line_end).encode(encoding))
    settings = load_settings(tmp_path / "wat.toml")
    assert (settings.profile, settings.disk_budget, settings.model) == ("paper", 1_500_000_000, "modèle")
    assert settings.ignore == ((0, 0, 0.25, 0.1),)


def test_arguments_beat_variables_which_beat_the_file(tmp_path, monkeypatch):
    (tmp_path / "wat.toml").write_text("capacity = 10\nanswer_tokens = 10\nevidence_frames = 10")
    monkeypatch.setenv("WAT_CAPACITY", "20")
    monkeypatch.setenv("WAT_ANSWER_TOKENS", "20")
    settings = load_settings(tmp_path / "wat.toml", capacity=30, answer_tokens=None)
    assert (settings.capacity, settings.answer_tokens, settings.evidence_frames) == (30, 20, 10)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"capasity = 5", "'capasity' in .*wat.toml. Did you mean capacity"),
        (b"max_age = 30", "max_age = 30 .* a unit"),
        (b"capacity = 1", "capacity = 1 is not valid"),
        (b"disk_budget = 500", "disk_budget = 500 is not valid.*10000000"),
        (b"ignore = [[0, 0, 640, 40]]", "fractions of the picture"),
        (b"profile = paper", "not valid TOML.*line 1"),
        ("model = 'modèle'".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_mistakes_are_named(tmp_path, content, message):
    (tmp_path / "wat.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load_settings(tmp_path / "wat.toml")


def test_secrets_stay_out_of_errors_and_reprs():
    with pytest.raises(InputError, match="api_url") as refused:
        load_settings(api_url="ftp://me:hunter2@localhost")
    settings = load_settings(api_key="hunter2", api_url="http://me:hunter2@localhost")
    assert "hunter2" not in f"{refused.value} {settings!r}"
