"""Runs a course on Ray Train: the workers, their meeting place, the run's storage and its progress."""
