"""One training run: its phases, evaluation and divergence checks."""
