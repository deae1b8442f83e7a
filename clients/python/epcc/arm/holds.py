"""Why an arm stands still."""

from collections.abc import Callable


class Held(OSError):
    """The arm is coming to rest, or is at rest. Pass this to `Arm.recover`."""

    def __init__(self, reason: str, needs_operator: bool = False) -> None:
        super().__init__(f"The arm holds still: {reason}.")
        self.reason, self.needs_operator = reason, needs_operator


def patiently(act: Callable[[], object], recover: Callable[[Held], None]) -> None:
    """Try again after each hold."""
    while True:
        try:
            act()
            return
        except Held as held:
            recover(held)
