"""The engine of `wat serve`: every stream and every question in one process."""
