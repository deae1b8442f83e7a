"""Structured logs: one JSON object a line, with no traceback, since its messages may quote a secret."""

import logging
import traceback
from pathlib import Path

from pythonjsonlogger.json import JsonFormatter


def configure(level: str) -> None:
    handler = logging.StreamHandler()
    names = {"levelname": "level", "name": "logger"}
    handler.setFormatter(JsonFormatter("{levelname}{name}{message}", style="{", rename_fields=names, timestamp="time"))
    handler.addFilter(_without_traceback)
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)  # libraries log requests, with headers
    logging.getLogger("epcc").setLevel(level.upper())
    logging.captureWarnings(True)


def fault(error: BaseException) -> str:
    """Its type and where it arose, without its message."""
    places = [f" at {Path(frame.filename).name}:{frame.lineno}" for frame in traceback.extract_tb(error.__traceback__)]
    return type(error).__name__ + "".join(places[-1:])


def _without_traceback(record: logging.LogRecord) -> bool:
    if record.exc_info and record.exc_info[1]:
        record.cause = fault(record.exc_info[1])
    record.exc_info = record.exc_text = record.stack_info = None
    return True
