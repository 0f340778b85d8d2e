"""Inspection and comparison of finished runs."""
