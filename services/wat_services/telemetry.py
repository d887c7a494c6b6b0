"""Traces and metrics. Nothing leaves the process unless the settings say where to."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.exporter.prometheus import PrometheusMetricReader
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import MetricReader, PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from prometheus_client import start_http_server

from wat_pipeline.errors import InputError
from wat_pipeline.settings import Settings
from wat_pipeline.validation import host_and_port
from wat_services.logs import configure_logs

meter = metrics.get_meter("wat")
first_token_seconds = meter.create_histogram(
    "wat.first_token",
    "s",
    "From a question's arrival to its first token",
    explicit_bucket_boundaries_advisory=[0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 32],
)


@contextmanager
def exporting(settings: Settings) -> Iterator[None]:
    configure_logs()
    resource = Resource.create({"service.name": "wat"})
    readers: list[MetricReader] = []
    with ExitStack() as stack:
        if settings.otlp_url:
            base = str(settings.otlp_url).rstrip("/")
            traces = TracerProvider(resource=resource)
            traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{base}/v1/traces")))
            trace.set_tracer_provider(traces)
            stack.callback(traces.shutdown)
            readers.append(PeriodicExportingMetricReader(OTLPMetricExporter(f"{base}/v1/metrics")))
        if settings.metrics_listen:
            host, port = host_and_port(settings.metrics_listen)
            try:
                stack.callback(start_http_server(port, host)[0].shutdown)
            except OSError as error:
                raise InputError(f"metrics_listen = {settings.metrics_listen} failed: {error.strerror}.") from None
            readers.append(PrometheusMetricReader())
        provider = MeterProvider(readers, resource)
        metrics.set_meter_provider(provider)
        stack.callback(provider.shutdown)
        yield
