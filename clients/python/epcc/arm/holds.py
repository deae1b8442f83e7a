"""Why an arm stands still."""


class Held(OSError):
    """The arm is coming to rest, or is at rest. Pass this to `Arm.recover`."""

    def __init__(self, reason: str, needs_operator: bool = False) -> None:
        super().__init__(f"The arm holds still: {reason}.")
        self.reason, self.needs_operator = reason, needs_operator
