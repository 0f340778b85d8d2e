"""Filters that reject unsafe edits at inference."""
