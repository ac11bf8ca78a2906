"""Which answers to believe, when several labellers give them and none is perfect."""
