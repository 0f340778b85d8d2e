"""Reading images, video and audio."""
