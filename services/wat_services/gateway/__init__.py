"""The gRPC API: access, limits and messages. It knows the engine only by its protocol."""
