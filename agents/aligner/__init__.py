"""Training of the image-text aligner."""
