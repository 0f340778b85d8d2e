"""The ALBEF image-text aligner."""
