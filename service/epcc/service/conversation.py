"""One robot's stream, from Hello to last chunk, without the transport."""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from grpc import StatusCode

from epcc.planner.problem import ActionLimits, Controller, Plan, Problem, UntrustedError
from epcc.service.handshake import agree_limits, check_expectation, describe_task
from epcc.service.resume import read_ended_s, read_misfit, read_table_evidence, recall
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import Floats, check_keys, pack, pack_into, unpack
from epcc.v1.errors import PlannerError, invalid, mismatch, quote
from epcc.v1.images import Pixels, unpack_image

_MAX_STEP = 2**53  # exact in every language's numbers
_RECENT_CONTOURS = 3
_HUGE = np.float32(1e30)
_INSIDE = 0.9999  # plans keep to this share of the largest motion, so that rounding seldom takes them past it


@dataclass
class Turn:
    """A query on its way to being answered."""

    query: pb.Query
    response: pb.PlanResponse
    observed: Floats  # (n, O) new, with what the cameras show
    executed: Floats  # (n, A)
    committed: Floats  # (c, A)
    last_action: Floats  # before the chunk's first
    problem: Problem | None = None  # None where no plan could be trusted


def read_hello(request: pb.PlanRequest) -> pb.Hello:
    if not request.HasField("hello"):
        raise mismatch("A stream must open with a Hello.")
    return request.hello


def unknown_task(name: str, served: Iterable[str]) -> PlannerError:
    return PlannerError(
        StatusCode.NOT_FOUND, f"Unknown task {quote(name)}; expected one of: {', '.join(sorted(served))}."
    )


class Conversation:
    """Only the order of queries is remembered. A chunk depends on the Hello and its own query alone."""

    def __init__(self, controller: Controller, hello: pb.Hello) -> None:
        self._controller = controller
        self._profile = self._controller.profile
        self._task = describe_task(hello.task, self._profile)
        check_expectation(hello.expectation, self._task)
        self._envelope = envelope = agree_limits(hello.limits, self._task, self._profile)
        self._limits = ActionLimits(envelope.low, envelope.high, _INSIDE * envelope.max_motion)
        self._grips, self._max_committed = self._profile.task.grips, self._profile.max_committed
        self._latest = (-1, -1)

    def welcome(self, takes_reports: bool = False) -> pb.PlanResponse:
        welcome = pb.Welcome(
            task=self._task,
            limits=self._envelope.message(),
            takes_reports=takes_reports,
            pace_cap=self._profile.pace_cap,
            fitness=self._profile.verdict,
        )
        return pb.PlanResponse(welcome=welcome)

    def admit(self, request: pb.PlanRequest) -> pb.Query:
        """Call in order of arrival, also for queries that will be passed over."""
        if not request.HasField("query"):
            raise mismatch("After the Hello, every message must be a Query or a Report.")
        query = request.query
        if query.step >= _MAX_STEP:
            raise invalid(f"step is {query.step}; expected less than 2^53.")
        if (query.episode, query.step) <= self._latest:
            raise mismatch(
                f"Steps out of order: (episode, step) is {(query.episode, query.step)}; "
                f"expected one after {self._latest}."
            )
        self._latest = (query.episode, query.step)
        return query

    def answer(self, query: pb.Query) -> pb.PlanResponse:
        """The scheduler takes the same steps, for many robots at once."""
        turn = self.read(query)
        self.pose(turn, *encode_together(self._controller, [turn]))
        return self.finish(turn, self._controller.plan(turn.problem) if turn.problem else None)

    def read(self, query: pb.Query) -> Turn:
        observed, executed, committed = self._read_arrays(query)
        last_action, response = committed[-1] if len(committed) else executed[-1], pb.PlanResponse()
        self._envelope.check_start(last_action)
        chunk = response.chunk
        chunk.episode, chunk.step, chunk.stamp = query.episode, query.step, query.stamp
        chunk.first_step = query.step + len(committed)
        if self._profile.task.cameras or query.frames:
            started = time.perf_counter()
            frames = self._read_frames(query, len(observed))
            decoded = time.perf_counter()
            observed = np.concatenate([observed, self._controller.see(frames)], axis=1)
            chunk.timings_s["decode"], chunk.timings_s["see"] = decoded - started, time.perf_counter() - decoded
        if self._grips:
            observed = np.concatenate([observed, executed[:, self._grips]], axis=1)
        return Turn(query, response, observed, executed, committed, last_action)

    def pose(self, turn: Turn, fresh: Floats) -> None:
        """Gives the turn its problem, or else a reason to hold. `fresh` is from `encode_together`."""
        query, chunk, committed = turn.query, turn.response.chunk, turn.committed
        step, first_step = query.step, chunk.first_step
        try:
            if self._profile.task.cameras and np.isnan(turn.observed).any():
                fresh = self._fill_hidden(fresh, query)
            latents, executed, warm_start, stretch = recall(query, self._profile, fresh, turn.executed, first_step)
            misfit, resumed = read_misfit(query, self._profile), query.HasField("resume")
            table_evidence = read_table_evidence(query.resume, self._profile)
            recent = query.resume.contour_keys[-_RECENT_CONTOURS:]
            resume = chunk.resume
            resume.model_digest, resume.step, resume.plan_step = self._profile.digest, step, first_step
            resume.contour_keys.extend(recent)
            resume.misfit.extend(misfit.seconds)
            resume.table_evidence.extend(table_evidence)
            pack_into(resume.latents, latents)
            pack_into(resume.executed, executed)
            if len(committed):
                pack_into(resume.committed, committed)
            self._controller.check(latents)
        except UntrustedError as error:
            chunk.hold_reason = str(error)
            return
        turn.problem = Problem(
            latents,
            executed,
            committed,
            warm_start,
            self._limits,
            (query.seed, step),
            query.want_view,
            recent,
            stretch,
            steps_since_plan=step - query.resume.step if resumed else 0,
            misfit=misfit,
            ended_s=read_ended_s(query.resume),
            table_evidence=table_evidence,
        )

    def finish(self, turn: Turn, plan: Plan | None) -> pb.PlanResponse:
        chunk = turn.response.chunk
        if plan and plan.table_evidence:
            chunk.resume.table_evidence[:] = plan.table_evidence
        if plan and plan.misfit:
            chunk.resume.misfit[:] = plan.misfit.seconds
            if plan.misfit.error is not None:
                pack_into(chunk.resume.error, plan.misfit.error)
        if plan and plan.hold_reason:
            chunk.hold_reason, plan = plan.hold_reason, None
        if plan and not math.isfinite(sum(plan.actions.ravel().tolist()) + sum(plan.cost_terms.values())):
            plan, chunk.hold_reason = None, "The model's prediction is not finite."
        pack_into(chunk.actions, self._follow(turn.last_action, plan))
        if chunk.HasField("resume"):
            chunk.resume.plan.CopyFrom(chunk.actions)
        elif turn.query.HasField("resume"):  # nothing new was seen
            chunk.resume.CopyFrom(turn.query.resume)
        if plan:
            _report(plan, chunk)
        return turn.response

    def _follow(self, last: Floats, plan: Plan | None) -> Floats:
        """(H, A): each is the allowed action after the one before that is nearest to the plan's, or to holding still.

        A pass takes all steps at once, and settles at least one more. For a plan within its limits, one is enough.
        """
        horizon = self._profile.horizon
        wanted = plan.actions[:horizon] if plan else None
        actions = np.tile(last, (horizon, 1)) if wanted is None else wanted
        for _ in range(horizon):
            before, actions = actions, self._envelope.follow(np.concatenate([last[None], actions[:-1]]), wanted)
            if actions.tobytes() == before.tobytes():
                break
        return actions

    def _fill_hidden(self, latents: Floats, query: pb.Query) -> Floats:
        """A goal stays where it was last seen, since carrying something to it tends to cover it. An object may not."""
        sources, resume = self._profile.latents, query.resume
        goals, known = np.array([source.role == "goal" for source in sources]), np.full(len(sources), np.nan)
        if resume.model_digest == self._profile.digest:
            known = unpack(resume.latents, "resume.latents", (self._profile.history, len(sources)))[-1]
        for latent in latents:
            latent[:] = known = np.where(goals & np.isnan(latent), known, latent)
        for index in np.flatnonzero(np.isnan(latents).any(axis=0)).tolist():
            raise UntrustedError(
                f"The camera does not show {sources[index].name.rpartition('_')[0]}. Check that it is in view, that the"
                " lens is clear, and the colour order."
            )
        return latents

    def _read_frames(self, query: pb.Query, count: int) -> dict[str, list[Pixels]]:
        cameras = self._profile.task.cameras
        if query.frames.keys() != cameras.keys():
            raise invalid(f"The query has frames of cameras {quote(list(query.frames))}; expected {list(cameras)}.")
        frames = {}
        for camera in self._task.cameras:
            name, images = f"frames[{camera.key!r}]", query.frames[camera.key].images
            if len(images) != count:
                raise invalid(f"{name} has {len(images)} images; expected {count}, one for each observation.")
            frames[camera.key] = [unpack_image(image, camera, f"{name}[{index}]") for index, image in enumerate(images)]
        return frames

    def _read_arrays(self, query: pb.Query) -> tuple[Floats, Floats, Floats]:
        """The observed values (n, O), the actions that led to them (n, A), and the committed actions (c, A)."""
        keys, action_size = self._profile.task.observations, len(self._profile.task.action)
        check_keys(query.observations, keys)
        executed = unpack(query.executed, "executed", (range(1, self._profile.history + 1), action_size))
        columns = [
            unpack(query.observations[key], f"observations[{key!r}]", (len(executed), len(values)))
            for key, values in keys.items()
        ]
        committed = executed[:0]
        if query.HasField("committed"):
            committed = unpack(query.committed, "committed", (range(self._max_committed + 1), action_size))
        return np.concatenate(columns, axis=1), executed, committed


def encode_together(controller: Controller, turns: Sequence[Turn]) -> list[Floats]:
    """The latents (n, D) of each turn's new observations."""
    started = time.perf_counter()
    latents = controller.encode(np.concatenate([turn.observed for turn in turns]))
    latents = np.minimum(np.maximum(latents, -_HUGE), _HUGE)  # `resume` must be finite
    share_s, each = (time.perf_counter() - started) / len(turns), []
    for turn in turns:
        turn.response.chunk.timings_s["encode"] = share_s
        each.append(latents[: len(turn.observed)])
        latents = latents[len(turn.observed) :]
    return each


def _report(plan: Plan, chunk: pb.Chunk) -> None:
    """Copy a plan's details into the chunk."""
    if plan.contour_key is not None:
        chunk.resume.contour_keys.append(plan.contour_key)
    chunk.slow_reason, chunk.at_end, chunk.resume.ended_s = plan.slow_reason, plan.at_end, plan.ended_s
    for field, values in ((chunk.cost_terms, plan.cost_terms), (chunk.timings_s, plan.timings_s)):
        for name, value in values.items():  # a map's own `update` is several times slower
            field[name] = value
    if plan.view:
        chunk.view.CopyFrom(pb.View(**{name: pack(np.nan_to_num(part)) for name, part in plan.view._asdict().items()}))
