"""The benchmarks' own files, and their official scoring."""

import json
from collections import Counter

import pytest

from programs import wat
from wat_pipeline import InputError
from wat_training.evaluation.benchmarks import mlvu, ovo, streamingbench, video_mme
from wat_training.evaluation.queries import Query, Reply, Standing
from wat_training.evaluation.results import score_tables
from wat_training.evaluation.scoring import strict
from wat_training.evaluation.videos import videos_used
from wat_training.report import Report, Score


@pytest.fixture
def data(shared):
    return shared / "benchmarks/data"


def test_the_ovo_scorer_gives_geminis_published_figures(data, tmp_path):
    outputs = (data / "ovo_bench/gemini_results").iterdir()
    rows = wat("eval", "ovo", "--outputs", *outputs, "--out", tmp_path, "--json")["tables"]["Scores"]
    assert [round(row["official"]["percent"], 2) for row in rows[:4]] == [63.00, 69.32, 62.54, 57.15]
    assert all(row["asked"] == row["in the whole benchmark"] for row in rows)
    assert rows[0]["strict"]["percent"] < rows[0]["official"]["percent"]


def test_ovo_loads_with_its_traps(data):
    path = data / "ovo_bench/ovo_bench_new.json.gz"
    queries = list(ovo.read(path))
    assert Counter(query.group for query in queries) == {"real-time": 837, "backward": 631, "forward": 1567}
    assert sum(query.truth == "E" for query in queries) == 3
    assert sum(query.at >= 768 for query in queries) == 159
    assert len(videos_used(path)) == 644
    always_yes = score_tables(ovo.SCORING, [(query, Reply(text="Yes")) for query in queries])["Tasks"]
    assert {row["task"]: round(row["official"].percent, 2) for row in always_yes if row["official"].percent} == {
        "SSR": 67.25,
        "CRR": 60.0,
    }


@pytest.mark.parametrize(
    ("name", "group", "count"),
    [
        ("real", "real-time", 2500),
        ("real_stream", "real-time", 2495),
        ("omni", "omni-source", 1500),
        ("omni_stream", "omni-source", 1500),
        ("sqa", "sequential", 250),
        ("sqa_stream", "sequential", 250),
        ("proactive", "proactive", 250),
        ("proactive_50", "proactive", 51),
    ],
)
def test_every_streamingbench_file_loads(data, name, group, count):
    queries = list(streamingbench.read(data / f"streamingbench/questions_{name}.json.gz"))
    assert Counter(query.group for query in queries) == {group: count}
    assert all(query.moments for query in queries)
    if group in ("real-time", "sequential"):
        assert {len(query.options) for query in queries} == {4}
        assert not any(option.startswith(("A. ", "B. ")) for query in queries for option in query.options)
    if name == "real":
        assert sum(query.at >= 768 for query in queries) == 39
        assert max(query.at for query in queries) == 12_450
    if name == "sqa":
        assert any(query.options[0] == "A.Lebrun." for query in queries)


def test_mlvu_loads_with_its_traps(data):
    queries = [query for path in (data / "mlvu").iterdir() for query in mlvu.read(path)]
    assert (len(queries), len({query.task for query in queries})) == (2175, 7)
    unanswerable = [query for query in queries if not query.truth]
    assert len(unanswerable) == 2
    assert not any(mlvu.SCORING.official(query, Reply()) or strict(query, Reply(text="")) for query in unanswerable)
    repeats = [(q.options, ord(q.truth) - 65) for q in queries if q.truth]
    repeats = [(options, at) for options, at in repeats if options.count(options[at]) > 1]
    assert len(repeats) == 6
    assert all(options[at] not in options[at + 1 :] for options, at in repeats)


def test_sequential_questions_are_told_the_true_answers_of_earlier_ones_only(tmp_path):
    asked = {"task_type": "Sequential Question Answering", "options": ["A. red", "B. blue"], "answer": "B"}
    questions = [{**asked, "question": f"Q{at}?", "time_stamp": f"0:00:0{at}"} for at in (3, 6, 4)]
    (tmp_path / "sqa.json").write_text(json.dumps([[{"video_path": "a.mp4", "questions": questions}]]))
    first, _, third = streamingbench.read(tmp_path / "sqa.json")
    assert first.history == ""
    assert "Q3? blue" in third.history
    assert "Q6" not in third.history


@pytest.mark.parametrize(
    ("benchmark", "truth", "text", "official", "strictly"),
    [
        (streamingbench, "B", "B. A dog", True, True),
        (streamingbench, "B", "Because of C", True, False),
        (streamingbench, "B", "The answer is B", False, True),
        (streamingbench, "B", None, None, False),
        (ovo, "A", "Answer: B", True, False),
        (ovo, "A", "A man waves", True, False),
        (ovo, "A", "A, C", True, False),
        (ovo, "Yes", "Yes, a man does.", True, True),
        (ovo, "Yes", "Y", True, False),
        (ovo, "No", "no", False, True),
        (ovo, "B", None, False, False),
        (mlvu, "C", "(C) a cat", True, True),
        (mlvu, "C", "C.", False, True),
        (video_mme, "C", "Best answer: C", True, False),
        (video_mme, "C", "no idea", None, False),
    ],
)
def test_official_and_strict_marks(benchmark, truth, text, official, strictly):
    query, reply = Query(video="v", task="t", text="?", truth=truth), Reply(text=text)
    assert (benchmark.SCORING.official(query, reply), strict(query, reply)) == (official, strictly)


def test_ovo_joins_all_the_digits_of_a_count():
    query, reply = Query(video="v", task="REC", text="?", truth="12"), Reply(text="1 or 2")
    assert (ovo.SCORING.official(query, reply), strict(query, reply)) == (True, False)


def test_a_proactive_reply_must_come_within_two_seconds():
    query = Standing(video="v", task="t", text="?", truth="Go", at=0, due=10, patience_s=4, tolerance_s=2)
    marks = [streamingbench.SCORING.official(query, Reply(text="Go on", second=second)) for second in (7, 8, 12, 13)]
    assert marks == [False, True, True, False]


def test_mlvu_averages_tasks_where_streamingbench_pools_questions():
    marks = [("big", "A")] * 3 + [("small", "B")]
    answers = [(Query(video="v", group="real-time", task=t, text="?", truth="A"), Reply(text=r)) for t, r in marks]
    assert [score_tables(b.SCORING, answers)["Scores"][0]["official"].percent for b in (mlvu, streamingbench)] == [
        50,
        75,
    ]


def test_a_mean_of_four_like_scores_has_half_their_interval():
    assert Score.mean([Score(50, 40, 70, 9)] * 4) == Score(50, 45, 60, 36)


def test_a_users_text_stays_in_its_cell():
    table = Report("", {"T": [{"video": "a|b\n<i>\x1b[x](y)"}]}).as_markdown()
    assert table.splitlines()[-1] == r"| a\|b \<i> [x\](y) |"


ROW = {"id": 1, "task": "EPM", "video": "a.mp4", "realtime": 1, "question": "?", "options": ["a", "b"], "gt": 0}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"realtime": "soon"}, r"field EPM\.realtime"),
        ({"gt": 2}, "gt must be an index"),
        ({"task": "XYZ"}, "XYZ"),
        ({"video": "../../etc/passwd"}, "inside the folder"),
        ({"video": "/etc/passwd"}, "inside the folder"),
    ],
)
def test_a_malformed_row_is_located(tmp_path, change, message):
    (tmp_path / "ovo.jsonl").write_text(f"{json.dumps(ROW)}\n{json.dumps(ROW | change)}")
    with pytest.raises(InputError, match=rf"ovo\.jsonl, line 2.*{message}"):
        list(ovo.read(tmp_path / "ovo.jsonl"))
