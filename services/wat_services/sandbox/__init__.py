"""A real broker, object store and Ray cluster on loopback, for trials, tests and benchmarks."""
