"""Readers of tabular corpora."""
