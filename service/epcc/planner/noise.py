"""Each plan's own random numbers."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from epcc.data.episodes import Floats


class _Hashed(ISeedSequence):
    """numpy's own seed sequence would cost a twentieth of a lean plan."""

    def __init__(self, seed: tuple[int, ...]) -> None:
        self._hash = hashlib.shake_128(b"%d," * len(seed) % seed)

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Any:
        return np.frombuffer(self._hash.digest(8 * n_words), dtype, n_words)


def seeded(seed: tuple[int, ...]) -> np.random.Generator:
    return np.random.Generator(np.random.SFC64(_Hashed(seed)))  # type: ignore[arg-type]  # its stub is too narrow


def normal(randoms: Sequence[np.random.Generator], shape: tuple[int, ...]) -> Floats:
    """(B, *shape): a row from each generator."""
    noise = np.empty((len(randoms), *shape), np.float32)
    for index, random in enumerate(randoms):
        random.standard_normal(dtype=np.float32, out=noise[index])
    return noise
