"""Generated from keeper.proto."""
