"""Who may call: a file of named tokens. It holds their hashes alone, and is read again whenever it changes."""

import hashlib
import logging
import secrets
from datetime import UTC, datetime
from pathlib import Path

import tomli_w
from grpc import StatusCode
from pydantic import AwareDatetime, Field

from epcc.data.files import replacing
from epcc.models.task import Record
from epcc.models.toml_file import parse_toml
from epcc.v1.errors import PlannerError

_log = logging.getLogger("epcc.security")


class Rights(Record):
    name: str = Field(default="", max_length=200)  # of the robot
    group: str = Field(default="", max_length=200)
    tasks: tuple[str, ...] = ()  # "*" stands for all
    admin: bool = False

    def covers(self, task: str) -> bool:
        return "*" in self.tasks or task in self.tasks


class Token(Rights):
    sha256: str = Field(pattern="^[0-9a-f]{64}$")
    expires: AwareDatetime | None = None


class _File(Record):
    token: tuple[Token, ...] = ()


class Tokens:
    def __init__(self, path: Path) -> None:
        self._path, self._text, self._problem = path, path.read_bytes(), ""
        self._tokens = {token.sha256: token for token in _parse(self._text, path).token}

    def refresh(self) -> None:
        """A file that cannot be read changes nothing."""
        try:
            if (text := self._path.read_bytes()) != self._text:
                self._tokens = {token.sha256: token for token in _parse(text, self._path).token}
                self._text, self._problem = text, ""
        except (OSError, ValueError) as error:
            if self._problem != str(error):
                _log.error("The earlier tokens stay in force", extra={"cause": str(error)})
            self._problem = str(error)

    def rights(self, authorization: str | None) -> Rights:
        scheme, _, secret = (authorization or "").partition(" ")
        if scheme.lower() != "bearer":
            raise PlannerError(StatusCode.UNAUTHENTICATED, 'This server needs a token: "authorization: Bearer TOKEN".')
        token = self._tokens.get(_hash(secret))
        if not token or (token.expires and token.expires <= datetime.now(UTC)):
            raise PlannerError(StatusCode.UNAUTHENTICATED, "The token is unknown, revoked or expired.")
        return token


def issue(path: Path, rights: Rights, expires: datetime | None) -> str:
    """Adds a token to the file, beside any earlier ones of that name, and returns its secret."""
    secret = secrets.token_urlsafe(32)
    entry = Token(**dict(rights), sha256=_hash(secret), expires=expires).model_dump(exclude_defaults=True)
    earlier = path.read_bytes() if path.exists() else b""
    _parse(earlier, path)
    text = earlier + b"\n[[token]]\n" + tomli_w.dumps(entry).encode()
    _parse(text, path)
    with replacing(path) as draft:
        draft.write_bytes(text)
        draft.chmod(path.stat().st_mode if earlier else 0o644)
    return secret


def _hash(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _parse(text: bytes, path: Path) -> _File:
    return parse_toml(text, _File, path)
