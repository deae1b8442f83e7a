"""The one error that both ends of a stream raise."""

from typing import Any

from grpc import RpcError, StatusCode

RETRY_HINT = "grpc-retry-pushback-ms"  # the trailer that carries `retry_after_s`


class PlannerError(Exception):
    """A refusal or failure, with the gRPC status that stands for it on the wire."""

    def __init__(self, code: StatusCode, message: str, retry_after_s: float | None = None) -> None:
        super().__init__(code, message, retry_after_s)
        self.code, self.message, self.retry_after_s = code, message, retry_after_s

    def __str__(self) -> str:
        return f"{self.code.name}: {self.message}"


def from_status(error: RpcError, address: str) -> PlannerError:
    code, message = error.code(), error.details() or ""
    trailers: Any = error.trailing_metadata() or ()
    hints = (value for key, value in trailers if key == RETRY_HINT and value.isdigit())
    retry_after_s = next((int(hint) / 1000 for hint in hints), None)
    return PlannerError(
        code, f"No planner at {address}: {message}" if code == StatusCode.UNAVAILABLE else message, retry_after_s
    )


def invalid(message: str) -> PlannerError:
    return PlannerError(StatusCode.INVALID_ARGUMENT, message)


def mismatch(message: str) -> PlannerError:
    return PlannerError(StatusCode.FAILED_PRECONDITION, message)


def quote(value: object) -> str:
    """A peer's value, escaped and cut short: a status message travels in a header of a few kilobytes."""
    text = ascii(value)
    return text if len(text) <= 200 else text[:200] + "..."
