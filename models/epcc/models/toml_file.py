"""Reading the TOML files that users write."""

import tomllib
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from epcc.models.task import describe

Contents = TypeVar("Contents")


def parse_toml(text: bytes, kind: type[Contents], name: object) -> Contents:
    """`name` is for error messages."""
    try:
        return TypeAdapter(kind).validate_python(tomllib.loads(text.decode("utf-8-sig")))
    except ValidationError as error:
        raise ValueError(f"{name}: {describe(error, kind)}") from None
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{name} is not UTF-8 TOML: {error}") from None
