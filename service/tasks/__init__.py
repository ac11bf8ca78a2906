"""What differs between classification and regression: labels, losses and predictions."""
