"""Trying the daemon on a labelled file."""
