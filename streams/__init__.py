"""Messages, event encoding, file readers and transports."""
