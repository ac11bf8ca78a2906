"""What the learner keeps count of: the budget, requests, labels and events."""
