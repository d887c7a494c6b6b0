"""Search across many streams."""
