import gzip
import json
import tracemalloc

import pytest
from pydantic import BaseModel

from wat_pipeline import InputError
from wat_training.records import read_records


class Row(BaseModel):
    text: str
    second: float


ROWS = [{"text": "café \u2028 門", "second": 1.5}, {"text": "two", "second": 2}]
LAYOUTS = {
    "list": json.dumps(ROWS),
    "indented list": json.dumps(ROWS, indent=2, ensure_ascii=False),
    "lines": "\n".join(json.dumps(row, ensure_ascii=False) for row in ROWS),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\n \n"])
def test_rows_read_the_same_however_they_were_saved(tmp_path, layout, encoding, line_end):
    saved = f"\n{LAYOUTS[layout]}\n".replace("\n", line_end).encode(encoding)
    for name, content in (("rows.json", saved), ("rows.json.gz", gzip.compress(saved))):
        (tmp_path / name).write_bytes(content)
        assert [row.model_dump() for row in read_records(tmp_path / name, Row)] == ROWS


def test_a_list_inside_an_object_is_read_by_its_key(tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps({"other": [1], "rows": ROWS}))
    assert [row.second for row in read_records(tmp_path / "rows.json", Row, under="rows")] == [1.5, 2]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"text": "a", "second": 1}\n\n{"text": "b"}', r"a\.jsonl, line 3, field second: Field required"),
        ("a.json", b'[\n{"text": "a", "second": 1},\n{"text": 5, "second": 1}\n]', r"row 2 .*line 3\), field text"),
        ("a.jsonl", b'{"text": "a", "second": 1}\n{"text": \n', "line 2: this is not valid JSON"),
        ("a.json", b'[\n{"text": "a", "second": 1},\n{"text" 5}\n]', "line 3: this is not valid JSON"),
        ("a.json", b'[{"text": "a", "second": 1}', "line 1: this is not valid JSON"),
        ("a.json", '[{"text": "café"}]'.encode("cp1252"), "not UTF-8"),
        ("a.json.gz", gzip.compress(b"[]" + b" " * 99)[:-9], "cannot be read"),
    ],
)
def test_a_bad_file_gets_one_line_that_says_where(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as caught:
        list(read_records(tmp_path / name, Row))
    assert "\n" not in str(caught.value)


def test_memory_is_flat_at_ten_times_the_rows(tmp_path):
    def peak(count):
        (tmp_path / "rows.json").write_text(json.dumps([{"text": "x" * 200, "second": 1}] * count))
        tracemalloc.start()
        assert sum(1 for _ in read_records(tmp_path / "rows.json", Row)) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(10_000) < 1.2 * peak(1000)
