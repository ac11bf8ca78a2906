"""Measurements of labelsieve beside its peers. Run each as `python -m benchmarks.ROOM.NAME`."""
