"""From events to the rows of a matrix, without a schema."""
