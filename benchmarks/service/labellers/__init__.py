"""Several people, a machine beside them, and outcomes."""
