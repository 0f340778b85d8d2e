"""The policy network, its losses, the warm start and A3C."""
