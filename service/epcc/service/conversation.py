"""One robot's stream, from Hello to last chunk, without the transport."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np
from grpc import StatusCode

from epcc.planner.problem import ActionLimits, Controller, Plan, Problem, UntrustedError
from epcc.service.handshake import agree_limits, check_expectation, describe_task
from epcc.v1 import planner_pb2 as pb
from epcc.v1.arrays import Floats, check_keys, pack, unpack
from epcc.v1.errors import PlannerError, invalid, mismatch, quote
from epcc.v1.images import Pixels, unpack_image

_MAX_STEP = 2**53  # exact in every language's numbers


class Conversation:
    """Only the order of queries is remembered. A chunk depends on the Hello and its own query alone."""

    def __init__(self, controllers: Mapping[str, Controller], request: pb.PlanRequest) -> None:
        if not request.HasField("hello"):
            raise mismatch("A stream must open with a Hello.")
        hello = request.hello
        if hello.task not in controllers:
            served = ", ".join(sorted(controllers))
            raise PlannerError(StatusCode.NOT_FOUND, f"Unknown task {quote(hello.task)}; expected one of: {served}.")
        self._controller = controllers[hello.task]
        self._profile = self._controller.profile
        self._task = describe_task(hello.task, self._profile)
        check_expectation(hello.expectation, self._task)
        self._envelope = agree_limits(hello.limits, self._task, self._profile)
        self._latest = (-1, -1)

    def welcome(self) -> pb.PlanResponse:
        return pb.PlanResponse(welcome=pb.Welcome(task=self._task, limits=self._envelope.message()))

    def admit(self, request: pb.PlanRequest) -> pb.Query:
        """Call in order of arrival, also for queries that will be passed over."""
        if not request.HasField("query"):
            raise mismatch("After the Hello, every message must be a Query.")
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
        vectors, executed, committed = self._read_arrays(query)
        envelope, first_step = self._envelope, query.step + len(committed)
        actions = [committed[-1] if len(committed) else executed[-1]]
        envelope.check_start(actions[0])
        chunk = pb.Chunk(episode=query.episode, step=query.step, stamp=query.stamp, first_step=first_step)
        wanted: list[Floats | None]
        try:
            latents, executed, warm_start = self._recall(
                query, self._encode(query, vectors, chunk), executed, first_step
            )
            chunk.resume.CopyFrom(
                pb.Resume(
                    model_digest=self._profile.digest,
                    step=query.step,
                    latents=pack(latents),
                    executed=pack(executed),
                    plan_step=first_step,
                )
            )
            limits, seed = ActionLimits(envelope.low, envelope.high, envelope.max_motion), (query.seed, query.step)
            problem = Problem(latents, executed, committed, warm_start, limits, seed, query.want_view)
            wanted = list(_report(self._controller.plan(problem), chunk))
        except UntrustedError as error:
            wanted, chunk.hold_reason = [None] * self._profile.horizon, str(error)

        for action in wanted:
            actions.append(envelope.follow(actions[-1], action))
        chunk.actions.CopyFrom(pack(actions[1:]))
        if chunk.HasField("resume"):
            chunk.resume.plan.CopyFrom(chunk.actions)
        elif query.HasField("resume"):  # nothing new was seen
            chunk.resume.CopyFrom(query.resume)
        return pb.PlanResponse(chunk=chunk)

    def _encode(self, query: pb.Query, observed: Floats, chunk: pb.Chunk) -> Floats:
        """The latents (n, D) of the query's new observations. The times taken go into the chunk."""
        if self._task.cameras or query.frames:
            with _timed(chunk, "decode"):
                frames = self._read_frames(query, len(observed))
            with _timed(chunk, "see"):
                observed = np.concatenate([observed, self._controller.see(frames)], axis=1)
        with _timed(chunk, "encode"):
            latents = self._controller.encode(observed)
        return self._fill_hidden(latents, query) if np.isnan(observed).any() else np.nan_to_num(latents)

    def _fill_hidden(self, latents: Floats, query: pb.Query) -> Floats:
        """A goal stays where it was last seen, since carrying something to it tends to cover it. An object may not."""
        sources, resume = self._profile.latents, query.resume
        goals, known = np.array([source.role == "goal" for source in sources]), np.full(len(sources), np.nan)
        if resume.model_digest == self._profile.digest:
            known = unpack(resume.latents, "resume.latents", (self._profile.history, len(sources)))[-1]
        for latent in latents:
            latent[:] = known = np.where(goals & np.isnan(latent), known, latent)
        for index in np.flatnonzero(np.isnan(latents).any(axis=0)):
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
        keys, action_size = self._profile.task.observations, len(self._task.action)
        check_keys(query.observations, keys)
        executed = unpack(query.executed, "executed", (range(1, self._profile.history + 1), action_size))
        columns = [
            unpack(query.observations[key], f"observations[{key!r}]", (len(executed), len(values)))
            for key, values in keys.items()
        ]
        committed = executed[:0]
        if query.HasField("committed"):
            committed = unpack(query.committed, "committed", (range(self._task.max_committed_steps + 1), action_size))
        return np.concatenate(columns, axis=1), executed, committed

    def _recall(
        self, query: pb.Query, latents: Floats, executed: Floats, first_step: int
    ) -> tuple[Floats, Floats, Floats]:
        """A full history of latents and actions, and the warm start, from the query and its resume state."""
        profile, resume, fresh = self._profile, query.resume, len(latents)
        history, action_size = profile.history, executed.shape[1]
        if fresh > query.step + 1:
            raise mismatch(f"Steps out of order: {fresh} observations end at step {query.step}, so one is before 0.")
        # Before step 0 the scene is taken to be at rest, as in training.
        past = (latents[:1].repeat(history, 0), executed[:1].repeat(history, 0)) if fresh > query.step else None
        warm_start = executed[:0]
        if query.HasField("resume"):
            if resume.model_digest != profile.digest:
                raise mismatch(f"The resume state is of model {quote(resume.model_digest)}; expected {profile.digest}.")
            if resume.step >= query.step:
                raise mismatch(
                    f"Steps out of order: step is {query.step}; expected one after resume.step {resume.step}."
                )
            remembered = (
                unpack(resume.latents, "resume.latents", (history, len(profile.latents))),
                unpack(resume.executed, "resume.executed", (history, action_size)),
            )
            past = remembered if resume.step == query.step - fresh else past
            plan = unpack(resume.plan, "resume.plan", (profile.horizon, action_size))
            if resume.plan_step <= first_step:
                warm_start = plan[first_step - resume.plan_step :]
        if fresh == history:
            return latents, executed, warm_start
        if past is None:
            raise mismatch(
                f"Steps are missing: got {fresh} observation(s) up to step {query.step}; expected {history}, "
                "or all since step 0 or resume.step."
            )
        return np.concatenate([past[0][fresh:], latents]), np.concatenate([past[1][fresh:], executed]), warm_start


@contextmanager
def _timed(chunk: pb.Chunk, stage: str) -> Iterator[None]:
    started = time.perf_counter()
    yield
    chunk.timings_s[stage] = time.perf_counter() - started


def _report(plan: Plan, chunk: pb.Chunk) -> Floats:
    """Copy a plan's details into the chunk, and return its actions."""
    if not (np.isfinite(plan.actions).all() and math.isfinite(sum(plan.cost_terms.values()))):
        raise UntrustedError("The model's prediction is not finite.")
    chunk.cost_terms.update(plan.cost_terms)
    chunk.timings_s.update(plan.timings_s)
    if plan.view:
        chunk.view.CopyFrom(pb.View(**{name: pack(np.nan_to_num(part)) for name, part in plan.view._asdict().items()}))
    return plan.actions
