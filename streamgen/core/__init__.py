"""What every layer shares: errors, limits, values, times, kernels and snapshots."""
