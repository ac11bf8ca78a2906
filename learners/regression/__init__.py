"""The pool for numeric labels, asked by Cohn's rule."""
