"""What a robot can say about itself when it connects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypedDict

from epcc.v1 import planner_pb2 as pb
from epcc.v1.images import ColourOrder, Encoding


@dataclass(frozen=True)
class Limits:
    """The robot's own limits, an entry for each action value. Plans obey them, and the client enforces them again."""

    low: Sequence[float] = ()
    high: Sequence[float] = ()
    max_motion: Sequence[float] = ()  # a step's largest change of an absolute action, or size of a relative one
    pace: float | None = None  # caps motions at this multiple of the demonstrations' largest

    def message(self) -> pb.Limits:
        return pb.Limits(low=self.low, high=self.high, max_motion=self.max_motion, pace=self.pace)


@dataclass(frozen=True)
class Expect:
    """What the robot was set up for. The server refuses the stream if its task differs in anything given here."""

    rate_hz: float | None = None
    names: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by observation key, or "action"
    units: Mapping[str, Sequence[str]] = field(default_factory=dict)
    model_digest: str = ""

    def message(self) -> pb.Expectation:
        return pb.Expectation(
            rate_hz=self.rate_hz,
            names={key: pb.Words(words=words) for key, words in self.names.items()},
            units={key: pb.Words(words=words) for key, words in self.units.items()},
            model_digest=self.model_digest,
        )


class Options(TypedDict, total=False):
    realtime: bool  # True (the default): `act` never waits. False: it waits for each plan, as a simulator wants.
    limits: Limits
    expect: Expect
    deadline_s: float  # for a reply, before the next address is tried. Default 1 in real time, else 30.
    max_hold_s: float  # without a plan, in real time, before the session halts. Default 3.
    robot: str  # names it to operators. Default: the computer's name.
    group: str  # the operator may pin a version of the model to it
    repeatable: bool  # in real time, keep to the full search and unshared contours, even if plans then come late
    view: bool  # ask for the contour and the candidate plans with each chunk
    colour_order: ColourOrder  # of the frames given to `act`: "rgb" (the default), or "bgr" as from OpenCV
    encoding: Encoding  # of frames on the wire: "jpeg" (the default), or the lossless "png" or "raw"
