"""Streaming active learning: ask only for the labels worth paying for."""
