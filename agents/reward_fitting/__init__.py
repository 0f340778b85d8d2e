"""Fitting judges to corrected text."""
