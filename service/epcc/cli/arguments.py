"""Argument types and options that several commands share."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from typing import TypeVar

Number = TypeVar("Number", int, float)


def between(kind: type[Number], low: float, high: float = math.inf) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        value = kind(text)
        if not (low <= value <= high and value < math.inf):
            raise ArgumentTypeError(f"expected {low:g} " + (f"to {high:g}" if high < math.inf else "or more"))
        return value

    number.__name__ = kind.__name__  # argparse names it when the text is no number
    return number


def add_seed(parser: ArgumentParser, what: str) -> None:
    parser.add_argument("--seed", type=between(int, 0, 2**63), default=0, metavar="S", help=f"{what} (default: 0)")


def add_json(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def add_coasting(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--coasting", type=between(float, 0), metavar="SECONDS", help="the block's coasting time (default: the task's)"
    )
