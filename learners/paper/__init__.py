"""The NTK selective samplers of Wang et al. (2021), as published."""
