"""The contracts within a fleet."""
