"""From what labellers say to one label for each event: votes, their consensus, and orders to undo or change them."""
