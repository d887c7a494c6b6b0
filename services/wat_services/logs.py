"""Structured logs on standard error."""

import logging
import sys

import structlog
from opentelemetry import trace


def configure_logs() -> None:
    """One JSON object a line, or columns on a terminal. Neither shows local variables, which hold secrets."""
    renderer = (
        structlog.dev.ConsoleRenderer(colors=False) if sys.stderr.isatty() else structlog.processors.JSONRenderer()
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            _add_trace_id,
            structlog.processors.format_exc_info,
            renderer,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
    )


def _add_trace_id(logger: object, level: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
    if trace_id := trace.get_current_span().get_span_context().trace_id:
        event["trace_id"] = trace.format_trace_id(trace_id)
    return event
