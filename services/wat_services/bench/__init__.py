"""Benchmarks that run the default profile beside its baselines, on labelled clips."""
