"""The work behind the commands that do one thing and end."""
