"""What raw input costs."""
