"""Tools for the people who answer requests. They need no torch."""
