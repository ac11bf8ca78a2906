"""Streams crossed with the situations that users bring, each judged beside a run that lacks the same information."""
