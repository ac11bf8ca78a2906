"""The default learner: a pool of classifiers, their weights, and the blend that is served."""
