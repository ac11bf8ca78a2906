"""The models that a pool can hold, the labels that they share, and the life of a pool."""
