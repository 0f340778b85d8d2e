"""Metrics, progress output and the run report."""
