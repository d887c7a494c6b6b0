"""Puts benchmarks' questions to the pipeline, and scores its replies."""
