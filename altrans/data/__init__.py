"""Corpus readers, error generation and the starter corpus."""
