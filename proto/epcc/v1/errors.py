"""The one error that both ends of a stream raise."""

from grpc import StatusCode


class PlannerError(Exception):
    """A refusal or failure, with the gRPC status that stands for it on the wire."""

    def __init__(self, code: StatusCode, message: str) -> None:
        super().__init__(code, message)
        self.code, self.message = code, message

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


def invalid(message: str) -> PlannerError:
    return PlannerError(StatusCode.INVALID_ARGUMENT, message)


def mismatch(message: str) -> PlannerError:
    return PlannerError(StatusCode.FAILED_PRECONDITION, message)


def quote(value: object) -> str:
    """A peer's value, escaped and cut short: a status message travels in a header of a few kilobytes."""
    text = ascii(value)
    return text if len(text) <= 200 else text[:200] + "..."
