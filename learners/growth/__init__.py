"""A residual network that grows by the topological derivative (Krishnanunni et al., 2025)."""
