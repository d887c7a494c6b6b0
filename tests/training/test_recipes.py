import sys

import pytest
from typer.testing import CliRunner

from wat_pipeline import InputError
from wat_services.cli.main import app
from wat_training.recipes import load_recipe


def test_the_paper_recipe_has_the_published_settings():
    recipe = load_recipe("paper")
    assert (recipe.trains, recipe.profile, recipe.model) == ("full", "paper", "Qwen/Qwen2.5-VL-7B-Instruct")
    assert (recipe.epochs, recipe.batch_size, recipe.learning_rate, recipe.workers) == (1, 16, 1e-5, 8)
    assert (recipe.racl, recipe.temperature, recipe.longest_video_s) == ("paper", 0.07, 4000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_file_changes_its_base_and_flags_change_the_file(tmp_path, encoding, line_end):
    text = '\nbase = "lora"\n\nmodel = "modèle"\nepochs = 2\nseed = 3\n'
    (path := tmp_path / "mine.toml").write_text(text, encoding, newline=line_end)
    assert load_recipe(path, seed="4", epochs=None) == load_recipe("lora", model="modèle", epochs=2, seed=4)


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("retreiver", {}, "no recipe called 'retreiver'"),
        ("lora", {"epoch": 2}, "Did you mean epochs"),
        ("lora", {"learning_rate": "nan"}, "learning_rate"),
        ("lora", {"workers": 3}, "multiple of workers"),
    ],
)
def test_a_mistake_is_named(name, changes, message):
    with pytest.raises(InputError, match=message):
        load_recipe(name, **changes)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "wat_training.job", None)
    with pytest.raises(InputError, match=r"pip install .*\[train\]"):
        CliRunner().invoke(app, ["train", "lora", "--data", "a", "--out", "b"], catch_exceptions=False)
