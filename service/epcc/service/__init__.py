"""The gRPC service, and the same planner in-process."""
