"""Training runs and sweeps, on one machine or a Ray cluster."""
