"""The pipeline's spans. They cost nothing, and go nowhere, until a program sets up OpenTelemetry."""

from opentelemetry import trace

tracer = trace.get_tracer("wat")
