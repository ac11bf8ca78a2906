"""Kernels, and the one posterior that every query rule reads."""
