"""The mathematics, on arrays: kernels, networks, the posterior, query rules and risk estimators."""
