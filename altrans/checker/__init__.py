"""An exported policy at work. Imports neither Ray nor torch."""
