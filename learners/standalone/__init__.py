"""Library tools that the daemon never runs."""
