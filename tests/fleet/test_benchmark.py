import pytest

from programs import wat

pytestmark = pytest.mark.fleet


def test_it_runs_a_fleet_on_an_existing_cluster(broker, minio, labelled_clips):
    tables = wat("bench", "fleet", labelled_clips, "--frames", 8, "--streams", 10, "--repeats", 1, "--json")["tables"]
    (unchanged,), (few, many), (rates,), (killed,) = tables.values()
    assert min(unchanged["ratio"], rates["ratio"], few["CPU per frame, ms"]) > 0
    assert (few["streams"], many["streams"]) == (1, 10)
    assert killed["seconds until all streams answer"]["count"] == 1
