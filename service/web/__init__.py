"""The HTTP API and the labelling page, with who may use them."""
