"""Speed from Python."""
