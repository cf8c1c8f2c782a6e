"""Many solves in one call, on threads or through an executor."""
