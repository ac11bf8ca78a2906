"""From the bytes of messages to events and answers."""
