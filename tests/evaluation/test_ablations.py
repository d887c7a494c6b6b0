import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from programs import wat
from wat_pipeline import InputError
from wat_pipeline.settings import load_settings
from wat_pipeline.watching.describers import SiglipDescriber
from wat_training import job
from wat_training.evaluation.ablations import Training
from wat_training.evaluation.benchmarks import load_benchmark
from wat_training.evaluation.examiner import Examiner, Trial
from wat_training.evaluation.variants import choose_variants
from wat_training.evaluation.viewer import LONG_TERM_ONLY, METHOD
from wat_training.recipes import load_recipe


def ablate(clips, *flags):
    rows = wat("ablate", "clips", clips, *flags, "--json")["tables"]["Official scores"]
    return {row["variant"]: row for row in rows}


def test_eviction_rules_share_descriptors_and_count_their_evictions(clips, monkeypatch):
    described, describe = [], SiglipDescriber.describe
    monkeypatch.setattr(SiglipDescriber, "describe", lambda *call: described.extend(call[1]) or describe(*call))
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    outside = "eviction_rule:least_change"
    rows = ablate(clips, "--only", "eviction", "--size", 8, "--size", 30, "--rule", outside, "--task", "kept")
    assert len(described) == 24
    assert [row["evictions"] for row in rows.values()] == [0, *[16] * 5, *[0] * 5]
    assert rows["8 entries, first in, first out"]["kept"]["percent"] == pytest.approx(100 / 3)
    assert rows[f"30 entries, {outside}"]["kept"]["percent"] == 100
    assert {file.suffix for file in Path("wat-results").glob("clips-ablations.*")} == {".json", ".md", ".png"}


def test_an_edited_rule_is_run_again(clips, monkeypatch):
    monkeypatch.syspath_prepend(clips)
    (clips / "my_rule.py").write_text("def rule(descriptors, spans, most): return [0]")
    (sitting,) = load_benchmark("clips", [clips], tasks=["kept"]).sittings
    trial = Trial(load_settings(capacity=8, eviction="my_rule:rule"), clips)
    before = Examiner(trial).examine(sitting).method
    (clips / "my_rule.py").write_text("def rule(descriptors, spans, most): return [1]")
    assert Examiner(trial).examine(sitting).method != before


def test_each_viewer_reads_its_own_evidence(clips):
    (sitting,) = load_benchmark("clips", [clips], tasks=["past"]).sittings
    settings = load_settings(profile="paper", evidence_frames=2)

    def evidence(name):
        return Examiner(Trial(settings, clips, name, caches_descriptors=True)).examine(sitting).replies[0].evidence

    published = evidence(METHOD)
    assert published[:16] == list(range(8, 24))
    assert evidence(LONG_TERM_ONLY) == published[16:]
    assert evidence("no frames") == []
    assert evidence("last 4 frames") == [20, 21, 22, 23]
    assert len(evidence("evenly spaced frames")) == len(published)


def test_one_command_runs_every_ablation_that_needs_no_training(clips):
    rows = ablate(clips, "--size", 8, "--task", "search")
    assert {"unchanged", "LTM only", "LTM of 8", "8 entries, mean", "no frames"} < rows.keys()
    setups = {json.loads(file.read_bytes())["setup"] for file in Path("wat-results/replies").iterdir()}
    assert len(setups) == len(list(Path("wat-results/descriptors").iterdir())) == 2


def test_each_variant_of_a_recipe_is_trained_once(tmp_path, monkeypatch):
    trained = []

    def train(recipe, settings, data, out, *, resume):
        trained.append((recipe.racl, recipe.temperature))
        return SimpleNamespace(folder=out)

    monkeypatch.setattr(job, "train", train)
    training = Training(load_recipe("paper"), tmp_path)
    variants = choose_variants([], training.recipe, [32], [])
    settings = [training.settings_for(variant, load_settings(), tmp_path) for variant in variants]
    assert trained == [("paper", 0.07), ("none", 0.07), ("paper", 0.01), ("grounded", 0.07)]
    assert len({chosen.trained for chosen in settings}) == 4
    assert {chosen.profile for chosen in settings} == {"paper"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--only", "no-racl"], "needs --recipe and --data"),
        (["--only", "memory"], "no ablation called 'memory'"),
        (["--recipe", "lora"], "--recipe and --data together"),
        (["--rule", "nowhere:rule"], "importable module:function"),
    ],
)
def test_mistakes_are_refused_before_any_work(tmp_path, flags, message):
    with pytest.raises(InputError, match=message):
        ablate(tmp_path, *flags)
