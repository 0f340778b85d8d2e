"""Synthetic error generation."""

from altrans.data.corruption.generator import ErrorMaker

__all__ = ["ErrorMaker"]
