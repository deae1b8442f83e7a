"""The light client: `connect`, then `act` once a control step."""

from collections.abc import Sequence
from typing import Unpack

from epcc.client.credentials import Credentials
from epcc.client.link import GrpcLink
from epcc.client.options import Expect, Limits, Options
from epcc.client.session import Session
from epcc.v1.errors import PlannerError

__all__ = ["Credentials", "Expect", "Limits", "Options", "PlannerError", "Session", "connect"]


def connect(
    address: str | Sequence[str], task: str, *, credentials: Credentials | None = None, **options: Unpack[Options]
) -> Session:
    """Open a stream to the first of the addresses (`host:port`) that answers. See `Options`."""
    return Session(GrpcLink([address] if isinstance(address, str) else list(address), credentials), task, **options)
