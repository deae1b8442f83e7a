"""Arrays as typed bytes, checked on the way in."""

import math
from collections.abc import Collection, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from epcc.v1 import planner_pb2 as pb
from epcc.v1.errors import invalid, quote

Floats = NDArray[np.float32]
Shape = tuple[int | range, ...]  # each axis's length, or the lengths that it may have

_FLOAT32 = np.dtype("<f4")
_DTYPES: dict[int, np.dtype[np.floating]] = {pb.D_TYPE_FLOAT32: _FLOAT32, pb.D_TYPE_FLOAT64: np.dtype("<f8")}
_LARGEST = np.finfo(np.float32).max


def pack(array: ArrayLike) -> pb.Array:
    return pack_into(pb.Array(), array)


def pack_into(message: pb.Array, array: ArrayLike) -> pb.Array:
    """Fills a field in place, which saves copying it there."""
    values = np.asarray(array, _FLOAT32)
    message.dtype, message.shape[:], message.data = pb.D_TYPE_FLOAT32, values.shape, values.tobytes()
    return message


def unpack(message: pb.Array, name: str, shape: Shape | None = None) -> Floats:
    """`name` is for error messages. Leave `shape` out only where the sender is trusted."""
    dtype = _DTYPES.get(message.dtype)
    if dtype is None:
        raise invalid(f"{name} has dtype {message.dtype}; expected D_TYPE_FLOAT32 (1) or D_TYPE_FLOAT64 (2).")
    found, data = tuple(message.shape[:]), message.data
    if shape is not None:
        _check_shape(found, name, shape)
    if len(data) != (size := math.prod(found) * dtype.itemsize):
        raise invalid(f"{name} has {len(data)} bytes; expected {size} for shape {found} of {dtype.name}.")
    array = np.frombuffer(data, dtype).reshape(found)
    # The top byte of an infinite or NaN float32 is one of these two, and bytes are much quicker to search.
    if dtype is _FLOAT32 and 0x7F not in (tops := data[3::4]) and 0xFF not in tops:
        return array.astype(np.float32)
    return _finite(array, name)


def checked(value: ArrayLike, name: str, shape: Shape) -> Floats:
    """A float32 copy of a caller's array, under the rules of `unpack`."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise invalid(f"{name} is ragged; expected shape {_spell(shape)}.") from None
    if array.dtype.kind not in "fiu":
        raise invalid(f"{name} has dtype {array.dtype}; expected real numbers.")
    _check_shape(array.shape, name, shape)
    return _finite(array, name)


def named_vectors(task: pb.Task) -> dict[str, Sequence[pb.ObservedValue] | Sequence[pb.ActionValue]]:
    """The values of each observation key, and of "action"."""
    return {**{key.key: key.values for key in task.observations}, "action": task.action}


def check_keys(found: Collection[str], expected: Collection[str], *, allow_others: bool = False) -> None:
    if missing := [key for key in expected if key not in found]:
        raise invalid(f"The observation lacks {missing}; expected keys {list(expected)}, got {quote(list(found))}.")
    if not allow_others and len(found) > len(expected):
        unknown = sorted(set(found) - set(expected))
        raise invalid(f"The observation has unknown keys {quote(unknown)}; expected keys {list(expected)}.")


def _check_shape(found: tuple[int, ...], name: str, shape: Shape) -> None:
    if found == shape:
        return
    if len(found) != len(shape) or not all(map(_fits, found, shape)):
        raise invalid(f"{name} has shape {quote(found)}; expected {_spell(shape)}.")


def _fits(length: int, allowed: int | range) -> bool:
    return length in allowed if isinstance(allowed, range) else length == allowed


def _spell(shape: Shape) -> str:
    axes = [f"{axis.start}..{axis.stop - 1}" if isinstance(axis, range) else str(axis) for axis in shape]
    return f"({', '.join(axes)}{',' * (len(axes) == 1)})"


def _finite(array: NDArray[np.floating], name: str) -> Floats:
    usable = np.abs(array) <= _LARGEST  # false for NaN too
    if np.count_nonzero(usable) < usable.size:  # on small arrays, much quicker than `all`
        index = tuple(int(axis) for axis in np.argwhere(~usable)[0])
        raise invalid(f"{name} holds {array[index]} at {list(index)}; expected finite float32 values.")
    return array.astype(np.float32)
