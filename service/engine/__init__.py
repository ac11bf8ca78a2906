"""The scorer and the learner. They do no I/O and read no clock."""
