"""Laying any task's values out for Rerun: points where names end in x, y and z, and a lane for each other value."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import rerun as rr
import rerun.blueprint as rrb

from epcc.arm.wiring import Observation
from epcc.models.overhead import overhead
from epcc.models.task import TaskSpec
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import Floats, unpack
from epcc.v1.errors import PlannerError

# Colour, and width in screen points. Later ones are drawn on top.
_STYLES = {"candidates": ((130, 130, 130), 0.5), "contour": ((60, 170, 255), 2.0), "plan": ((255, 150, 30), 2.0)}
_MANY = range(1, 4097)
_LANE_WIDTH, _LANE_HEIGHT = 6.0, 0.8  # lanes are 1 apart


class _Point(NamedTuple):
    space: tuple[str, str]  # the entity path of its view
    name: str
    columns: list[int]


class Scene:
    def __init__(self, stream: rr.RecordingStream, task: TaskSpec, served: pb.Task) -> None:
        self._stream, self._task = stream, task
        values = [value for key in served.observations for value in key.values]
        values += [value for camera in served.cameras for value in camera.values]
        self._names = [value.name for value in values]
        self._points = _points(values, {f"px of {key}": key for key in task.cameras})
        placed = {column for point in self._points for column in point.columns}
        self._lanes = [column for column in range(len(values)) if column not in placed]
        stream.send_blueprint(self._layout())
        for name, kind in (("round_trip_ms", "contour"), ("planning_ms", "plan")):
            stream.log(["latency", name], rr.SeriesLines(colors=_STYLES[kind][0], names=name), static=True)
        if self._lanes:
            places = [(-1.0, lane + 0.5) for lane in range(len(self._lanes))]
            labels = [self._names[column] for column in self._lanes]
            stream.log("values/names", rr.Points2D(places, labels=labels, radii=0, show_labels=True), static=True)

    def draw_observation(self, observation: Observation) -> None:
        for key, camera in self._task.cameras.items():
            frame = overhead([np.asarray(observation[key], np.uint8)], camera)[0]  # as the model sees it
            self._stream.log(["camera", key], rr.Image(frame).compress(jpeg_quality=85))
        measured = np.concatenate([observation[key] for key in self._task.observations])
        for point in self._points:
            if max(point.columns) < len(measured):
                kind = rr.Points3D if len(point.columns) == 3 else rr.Points2D
                dot = kind([measured[point.columns]], radii=rr.Radius.ui_points(5), labels=[point.name])
                self._stream.log([*point.space, point.name], dot)

    def draw_chunk(self, chunk: pb.Chunk, round_trip_s: float) -> None:
        self._stream.log("latency/round_trip_ms", rr.Scalars(1e3 * round_trip_s))
        self._stream.log("latency/planning_ms", rr.Scalars(1e3 * sum(chunk.timings_s.values())))
        if reason := chunk.hold_reason or chunk.slow_reason:
            self._stream.log("reasons", rr.TextLog(reason, level="WARN"))
        size, view, paths = len(self._names), chunk.view, {}
        with suppress(PlannerError):  # a chunk that holds still has no view
            paths["contour"] = unpack(view.contour, "The contour", (_MANY, size))[None]
            paths["plan"] = unpack(view.predicted, "The plan", (_MANY, size))[None]
            paths["candidates"] = unpack(view.candidates, "The candidates", (_MANY, _MANY, size))
        for kind, strips in paths.items():
            for point in self._points:
                self._lines([*point.space, point.name, kind], kind, strips[..., point.columns])
            if self._lanes:
                self._lines(["values", kind], kind, self._in_lanes(strips, paths))

    def _lines(self, path: list[object], kind: str, strips: Floats) -> None:
        colour, width = _STYLES[kind]
        radius, order = rr.Radius.ui_points(width), 50.0 + list(_STYLES).index(kind)
        if strips.shape[-1] == 3:
            self._stream.log(path, rr.LineStrips3D(list(strips), colors=colour, radii=radius))
        else:
            self._stream.log(path, rr.LineStrips2D(list(strips), colors=colour, radii=radius, draw_order=order))

    def _in_lanes(self, strips: Floats, paths: dict[str, Floats]) -> Floats:
        """(n, steps, values) → (n × lanes, steps, 2). Each lane spans what any of the `paths` reach."""
        every = np.concatenate([one.reshape(-1, one.shape[-1]) for one in paths.values()])[:, self._lanes]
        heights = (strips[..., self._lanes] - every.min(axis=0)) / (np.ptp(every, axis=0) + 1e-9)
        down = np.arange(len(self._lanes)) + 0.5 + _LANE_HEIGHT * (0.5 - heights)
        rows = down.transpose(0, 2, 1).reshape(-1, strips.shape[1])
        across = np.broadcast_to(np.linspace(0, _LANE_WIDTH, strips.shape[1]), rows.shape)
        return np.stack([across, rows], axis=-1).astype(np.float32)

    def _layout(self) -> rrb.Blueprint:
        spaces = {("camera", key): 2 for key in self._task.cameras}
        spaces |= {point.space: len(point.columns) for point in self._points}
        views = [
            (rrb.Spatial3DView if size == 3 else rrb.Spatial2DView)(origin=rr.new_entity_path([*space]), name=space[1])
            for space, size in spaces.items()
        ]
        if self._lanes:
            bounds = rrb.VisualBounds2D(x_range=(-2.5, _LANE_WIDTH + 0.5), y_range=(0, len(self._lanes)))
            views.append(rrb.Spatial2DView(origin="values", name="values", visual_bounds=bounds))
        below = rrb.Horizontal(rrb.TimeSeriesView(origin="latency"), rrb.TextLogView(origin="reasons"))
        return rrb.Blueprint(rrb.Vertical(rrb.Horizontal(*views), below, row_shares=[3, 1]), collapse_panels=True)


def _points(values: Sequence[pb.ObservedValue], cameras: dict[str, str]) -> list[_Point]:
    """`cameras` gives each one's key by the unit of its pixels."""
    found: dict[tuple[str, str], dict[str, int]] = {}
    for column, value in enumerate(values):
        if value.unit not in ("rad", "deg") and (match := re.fullmatch(r"(?:(.*)[_. ])?([xyz])", value.name)):
            found.setdefault((match[1] or "point", value.unit), {})[match[2]] = column
    points = []
    for (name, unit), axes in found.items():
        if {"x", "y"} <= axes.keys():
            space = ("camera", cameras[unit]) if unit in cameras else ("space", f"{''.join(sorted(axes))}_{unit}")
            points.append(_Point(space, name, [axes[axis] for axis in sorted(axes)]))
    return points
