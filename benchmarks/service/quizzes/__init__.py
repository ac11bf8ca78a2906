"""The estimates beside the truth."""
