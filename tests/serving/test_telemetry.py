import json

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

import media
from collector import collecting, scrape, traces
from wat_services.sandbox.programs import free_port


def test_traces_metrics_and_logs(start_server):
    metrics_address = f"127.0.0.1:{free_port()}"
    with (
        collecting() as (otlp_url, received),
        start_server(otlp_url=otlp_url, metrics_listen=metrics_address, capacity=4) as server,
    ):
        frames = media.live(range(6))
        server.client.add_frames("door", [*frames, (frames[5][0], media.T0 + 6), (b"?", None), (b"?", 0)])
        for _ in range(2):
            server.client.ask("door", "Who is there now, Mr Private?", until=media.T0 + 5)
        secret = server.client.create_token("reader", "ask")
        samples = scrape(metrics_address)
        server.stop()

    values = {(s.name, s.labels.get("reason") or s.labels.get("result")): s.value for s in samples}
    assert values.items() >= {
        (("wat_frames_received_total", None), 9),
        (("wat_frames_skipped_total", "repeated"), 1),
        (("wat_frames_rejected_total", "unreadable"), 1),
        (("wat_frames_rejected_total", "mistimed"), 1),
        (("wat_frames_evicted_total", None), 2),
        (("wat_feature_cache_lookups_total", "hit"), 3),
        (("wat_feature_cache_lookups_total", "miss"), 3),
        (("wat_first_token_seconds_count", None), 2),
        (("wat_stalled", None), 0),
    }
    assert ("wat_lag_seconds", None) in values
    pushed = ExportMetricsServiceRequest.FromString(received["/v1/metrics"]).resource_metrics
    assert "wat.frames.received" in {m.name for each in pushed for scope in each.scope_metrics for m in scope.metrics}

    assert traces(received).count(["retrieve", "encode", "prefill", "decode", "Ask"]) == 2

    log = server.log.read_text()
    events = [json.loads(line) for line in log.splitlines() if not line.startswith("Serving at")]
    assert {"event": "admin call", "method": "CreateToken", "token": "local"}.items() <= events[1].items()
    assert not any(private in log + str(received) for private in (secret, "Private"))
