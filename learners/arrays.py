"""Lets one piece of code compute on numpy arrays in a scorer, and on torch tensors in the learner or on a GPU.

Such code keeps to what both libraries spell alike: operators, indexing, and functions of `library_of(x)` with numpy's
keywords. The few things that they spell differently are here.
"""

import sys
from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

type Array = Any
"""A numpy array or a torch tensor. All those in one computation are of one kind."""
Place = Callable[[NDArray[Any]], Array]
"""Puts a stored array where it is computed on: `np.asarray` or `torch.tensor`."""


def library_of(x: Array) -> Any:
    # Whoever has made a tensor has imported torch.
    return np if isinstance(x, np.ndarray) else sys.modules["torch"]


def to_numpy(x: Array) -> NDArray[Any]:
    """It may share the tensor's memory."""
    return x if isinstance(x, np.ndarray) else x.numpy(force=True)


def like(x: Array, values: Any, dtype: str | None = None) -> Array:
    """`values` in the library of `x`, and in its precision unless one is named."""
    library = library_of(x)
    wanted = getattr(library, dtype) if dtype else x.dtype
    if library is np:
        return np.asarray(values, wanted)
    return values.to(wanted) if library.is_tensor(values) else library.tensor(values, dtype=wanted)


def cast(x: Array, dtype: str) -> Array:
    return like(x, x, dtype)


def by_rows(x: Array) -> Array:
    """Laid out row after row. Both libraries are slow along a short axis that is also the innermost."""
    return np.ascontiguousarray(x) if isinstance(x, np.ndarray) else x.contiguous()


def squared_lengths(x: Array) -> Array:
    """Of the rows."""
    return np.vecdot(x, x) if isinstance(x, np.ndarray) else library_of(x).linalg.vecdot(x, x)


def lengths(x: Array) -> Array:
    """(n, 1) Of the rows."""
    if isinstance(x, np.ndarray):
        return np.sqrt(np.vecdot(x, x, keepdims=True))
    return library_of(x).linalg.vector_norm(x, dim=1, keepdim=True)


def multiply_add(x: Array, factor: Array, term: Array) -> Array:
    """x factor + term, which torch computes in one pass."""
    return x * factor + term if isinstance(x, np.ndarray) else library_of(x).addcmul(term, x, factor)


def relu(x: Array) -> Array:
    """It overwrites `x`."""
    # numpy compares with a row several times as fast as with a number.
    return np.maximum(x, np.zeros(x.shape[-1], x.dtype), out=x) if isinstance(x, np.ndarray) else x.relu_()


def silu(z: Array) -> Array:
    """z sigmoid(z)"""
    return z * (1 + np.tanh(z / 2)) / 2 if isinstance(z, np.ndarray) else library_of(z).nn.functional.silu(z)


def softmax(logits: Array) -> Array:
    """Over the first axis."""
    library = library_of(logits)
    powers = library.exp(logits - library.amax(logits, axis=0))
    powers /= powers.sum(axis=0)
    return powers


def solve_triangular(matrix: Array, columns: Array, upper: bool) -> Array:
    if isinstance(matrix, np.ndarray):
        return scipy.linalg.solve_triangular(matrix, columns, lower=not upper, check_finite=False)
    return library_of(matrix).linalg.solve_triangular(matrix, columns, upper=upper)


class InNumpy:
    """A part that keeps numpy arrays wherever it runs, and converts what it is given."""


def on_host[Part](part: Part) -> Part:
    """A model with numpy arrays for its tensors."""
    return _converted(part, lambda each: to_numpy(each) if hasattr(each, "numpy") else each, {})  # type: ignore[no-any-return]


def placed[Part](part: Part, place: Place) -> Part:
    """A model with `place` applied to its float32 arrays. The others are bookkeeping, which stays in numpy."""

    def convert(each: object) -> object:
        return place(each) if isinstance(each, np.ndarray) and each.dtype == np.float32 else each

    return _converted(part, convert, {})  # type: ignore[no-any-return]


def _converted(part: Any, convert: Callable[[Any], object], done: dict[int, object]) -> Any:
    """What was shared stays shared, so that it is still computed once."""
    if isinstance(part, InNumpy):
        return part
    if id(part) not in done:
        if isinstance(part, tuple):
            done[id(part)] = getattr(type(part), "_make", tuple)(_converted(each, convert, done) for each in part)
        elif isinstance(part, dict):
            done[id(part)] = {name: _converted(each, convert, done) for name, each in part.items()}
        elif is_dataclass(part) and not isinstance(part, type):
            fields = {name: _converted(getattr(part, name), convert, done) for name in part.__dataclass_fields__}
            done[id(part)] = replace(part, **fields)
        else:
            return convert(part)
    return done[id(part)]
