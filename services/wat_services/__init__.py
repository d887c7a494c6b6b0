"""The ways to use WAT that are not its Python API."""
