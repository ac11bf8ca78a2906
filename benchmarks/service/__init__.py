"""The service's speed, memory and estimates."""
