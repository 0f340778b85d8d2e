"""Rollouts, losses and the optimizer of RL, independent of Ray."""
