import pytest
import torch

import media
from wat_pipeline import InputError
from wat_pipeline.thinking import evidence
from wat_pipeline.thinking.fusion import Fusion
from wat_pipeline.thinking.question import Question

STILL = media.jpeg(media.scene(media.RED))


@pytest.mark.parametrize(
    ("text", "tense"),
    [
        ("Who is at the door right now?", "now"),
        ("Is the gate closed at the moment?", "now"),
        ("What is the man dressed in red doing now?", "now"),
        ("Who came?", "past"),
        ("Who opened the gate?", "past"),
        ("Who opened the neighbour's gate?", "past"),
        ("What was the man wearing?", "past"),
        ("Is the gate closed?", "unknown"),
        ("Is the van that was here still here now?", "unknown"),
        ("Do you know if there is snow?", "unknown"),
        ("¿Quién vino?", "unknown"),
    ],
)
def test_tense(text, tense):
    assert Question(text).tense == tense


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" \n", (), "question is empty"),
        ("\u200b", (), "question is empty"),
        ("x" * 2001, (), "2,001 characters, but the limit is 2,000"),
        ("caf\udce9?", (), "not valid Unicode"),
        ("Who?", ["one"], "2 to 26 options"),
        ("Who?", "yes", "2 to 26 options"),
        ("Who?", ["a"] * 27, "2 to 26 options"),
        ("Who?", ["a", ""], "option is empty"),
    ],
)
def test_bad_questions_are_refused(text, options, message):
    with pytest.raises(InputError, match=message):
        Question(text, options)


def test_fusion_starts_as_the_identity_and_can_learn():
    fusion, question = Fusion(32), torch.randn(32)
    fused = fusion(question, torch.randn(16, 32))
    assert torch.equal(fused, question)
    fused.sum().backward()
    assert fusion.attention.out_proj.weight.grad.abs().sum() > 0


def test_the_paper_reads_short_term_memory_then_the_32_best(open_watcher):
    watcher = open_watcher(profile="paper")
    watcher.add_frames("door", media.busy(range(60)))
    vlm, entries = watcher.models.vlm, watcher.entries("door")
    maps = vlm.encode([frame.jpeg for frame in watcher.frames("door")])
    descriptors = torch.stack([features.tokens.mean(0) for features in maps])
    query = vlm.model.get_input_embeddings()(torch.tensor(vlm.processor.tokenizer.encode("Who came?"))).mean(0)
    best = torch.cosine_similarity(descriptors, query[None]).topk(32).indices.tolist()
    rows = watcher.thinker.finder.select(watcher.thinker.finder.query(Question("Who came?"), 4), entries)
    assert rows[:16] == list(range(44, 60))
    assert sorted(rows[16:]) == sorted(best)


def test_the_paper_admits_every_frame_and_never_encodes_one_twice(open_watcher, monkeypatch):
    watcher = open_watcher(profile="paper")
    watcher.add_frames("door", [(STILL, time) for time in range(5)])
    watcher.models.feature_cache.clear()
    monkeypatch.setattr(watcher.models.vlm, "_encode_batch", None)
    assert [frame.time for frame in watcher.ask("door", "Who came?").evidence] == [0, 1, 2, 3, 4]


def test_now_is_the_last_moments_not_the_last_events(watcher):
    watcher.add_frames("door", media.busy(range(10)))
    assert [frame.time for frame in watcher.ask("door", "Who is there now?").evidence] == [7, 8, 9]
    watcher.add_frames("door", [(STILL, time) for time in range(10, 100)])
    answer = watcher.ask("door", "Who is there now?")
    assert ([(frame.time, frame.until) for frame in answer.evidence], answer.as_of) == ([(10, 99)], 99)


@pytest.mark.parametrize(("tense", "rows"), [("past", [2, 5]), ("unknown", [2, 5, 9])])
def test_only_frames_near_the_best_score_are_read(watcher, tense, rows):
    watcher.add_frames("door", media.busy(range(10)))
    scores = torch.tensor([0.0, 0.1, 0.195, 0.1, 0.1, 0.2, 0.1, 0.1, 0.1, 0.0])
    assert evidence.focused(watcher.entries("door"), scores, tense, 3) == rows


def test_a_different_view_is_preferred_to_a_repeat(watcher):
    watcher.add_frames("door", media.busy(range(3)))
    entries = watcher.entries("door")
    entries.descriptors[:] = torch.eye(32)[[0, 0, 1]]
    assert evidence.focused(entries, torch.tensor([0.2, 0.199, 0.19]), "past", 2) == [0, 2]
