"""The scorer, the learner, and the programs that drive them."""
