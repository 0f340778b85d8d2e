"""Feedback from writers and teachers, the policies retrained on it, and class reports."""
