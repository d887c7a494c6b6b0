import json

import media
from programs import wat
from wat_services.bench import descriptors


def test_search_is_compared_with_a_flat_scan_under_every_filter(tmp_path, tiny_environment, monkeypatch):
    monkeypatch.setattr(descriptors, "_VIEWS_PER_CLIP", 4)
    media.write_video(tmp_path / "clip.mp4", [media.mosaic(second, tiles=20) for second in range(6)])
    events = [{"text": text, "spans": [[1, 4]]} for text in ("tiles", "a red van")]
    (tmp_path / "labels.json").write_text(json.dumps({"clips": [{"file": "clip.mp4", "events": events}]}))

    searches, upkeep = wat("bench", "search", tmp_path, "--entries", 10_000, "--json")["tables"].values()

    assert [row["matching"] for row in searches[:4]] == [10_000, 5000, 1000, 1000]
    assert all(row["recall"]["count"] >= 0.9 * row["recall"]["total"] > 0 for row in searches)
    assert {row["measure"]: row["value"] for row in upkeep}["entries replaced during the searches"] >= 2500
