"""Keeps the model in step with the labels."""
