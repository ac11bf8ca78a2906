"""The Kafka transport, on either of two clients."""
