"""Query rules: which candidates deserve a label. They have no side effects."""
