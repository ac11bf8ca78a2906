"""The transport that needs no broker: one SQLite file."""
