"""Telling shut from open, whichever way a gripper's numbers run."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def is_shut(grips: NDArray[Any], starts: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Commands (steps, grippers) → (steps,): whether any is over half its stroke from where episodes start."""
    away = np.abs(grips - np.median(grips[starts], axis=0))
    return np.asarray((away > 0.5 * np.ptp(grips, axis=0)).any(axis=1))
