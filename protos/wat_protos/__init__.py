"""The gRPC contracts: `wat/` holds the .proto files, and `v1` the stubs that `make protos` generates."""
