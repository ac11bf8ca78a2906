"""What scorers and the learner exchange: models one way, reports the other."""
