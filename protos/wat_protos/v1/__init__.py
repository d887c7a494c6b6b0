"""Generated stubs of the package wat.v1."""
