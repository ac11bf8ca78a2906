"""Asking for rare classes and for targets."""
