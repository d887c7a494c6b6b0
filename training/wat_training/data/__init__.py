"""Builds training sets."""
