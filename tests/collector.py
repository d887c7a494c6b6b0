"""Receives what OpenTelemetry exports."""

import threading
from collections import defaultdict
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families


@contextmanager
def collecting():
    """Yields its URL, and the bytes received at each path. Protocol buffers merge when they are joined."""
    received = defaultdict(bytes)

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            received[self.path] += body
            self.send_response(200)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", received
        finally:
            server.shutdown()


def traces(received):
    """The names of each trace's spans."""
    found = defaultdict(list)
    for resource in ExportTraceServiceRequest.FromString(received["/v1/traces"]).resource_spans:
        for span in (span for scope in resource.scope_spans for span in scope.spans):
            found[span.trace_id].append(span.name)
    return list(found.values())


def scrape(address):
    with urlopen(f"http://{address}/metrics") as page:
        return [sample for family in text_string_to_metric_families(page.read().decode()) for sample in family.samples]
