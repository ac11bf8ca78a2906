"""Bounds the cost of a long text without judging it by its start alone."""

import numpy as np

LONGEST_EXCERPT = 8000
"""In characters."""
_PARTS = 4


def excerpt(text: str) -> str:
    """The whole text, or evenly spaced parts of it that include its start and its end."""
    if len(text) <= LONGEST_EXCERPT:
        return text
    return "\n".join(spaced_parts(text, _PARTS, LONGEST_EXCERPT // _PARTS - 1))


def spaced_parts(text: str, count: int, length: int) -> list[str]:
    starts = np.linspace(0, len(text) - length, count).round().astype(int)
    return [text[start : start + length] for start in starts.tolist()]
