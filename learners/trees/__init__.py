"""Sums of small decision trees: grown by scikit-learn, stored as arrays, and evaluated without it."""
