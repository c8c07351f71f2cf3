"""The rare work on a series' cycles, which the kernels ask for: fitting, storing and listing."""
