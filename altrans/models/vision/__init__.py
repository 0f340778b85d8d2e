"""Image encoders and cached image features."""
