"""Telling a change in the stream from a labeller's slip, and acting on either."""
