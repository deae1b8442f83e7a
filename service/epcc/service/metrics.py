"""What Prometheus scrapes. Every label is a served task's name or digest, or one of a fixed few words."""

from collections.abc import Mapping
from functools import cache
from typing import TypeVar

from prometheus_client import Counter, Gauge, Histogram, disable_created_metrics

disable_created_metrics()  # type: ignore[no-untyped-call]
Metric = TypeVar("Metric", Counter, Histogram)
_SECONDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5)
_RATIOS = (0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 16, 32, 64, 128, 256)

PLAN_SECONDS = Histogram(
    "epcc_plan_seconds",
    "A plan's share of each stage. The stage \"total\" runs from the query's arrival to its answer.",
    ["task", "stage"],
    buckets=_SECONDS,
)
QUEUE_WAIT = Histogram("epcc_queue_wait_seconds", "From a query's arrival until planning.", ["task"], buckets=_SECONDS)
PLANS = Counter("epcc_plans", 'Answers, by search: "full", "lean", "shortcut", or "none" (a hold).', ["task", "budget"])
DEADLINE_MISSES = Counter("epcc_deadline_misses", "Answers that took longer than the committed actions last.", ["task"])
BATCH_SIZE = Histogram("epcc_batch_size", "Queries that were planned together.", buckets=(1, 2, 4, 8, 16))
STREAMS = Gauge("epcc_streams", "Admitted streams.", ["task"])
LOAD = Gauge("epcc_load", "What the admitted streams need at the lean budget. At 1, new ones are refused.")
REFUSALS = Counter("epcc_refusals", 'Calls that were refused: "capacity", "draining" or a status code.', ["reason"])
CONTOUR_LOOKUPS = Counter("epcc_contour_lookups", 'By result: "local", "redis" or "miss".', ["result"])
REDIS_ERRORS = Counter("epcc_redis_errors", "Calls to Redis that failed or timed out.")
MODEL_INFO = Gauge(
    "epcc_model_info", "1 for a task's default version, 0 for its other loaded ones.", ["task", "digest"]
)
MODEL_ERRORS = Gauge("epcc_model_errors", "Routes that cannot be loaded, so that an earlier model or none is served.")
CONTOURING_ERROR = Histogram(
    "epcc_contouring_error",
    "The root mean square distance of a plan from its contour, in steps of the demonstrations.",
    ["task"],
    buckets=_RATIOS,
)
PREDICTION_ERROR = Histogram(
    "epcc_prediction_error_ratio",
    "The world model's error over a step in which objects move, as a multiple of its median on held-out play.",
    ["task"],
    buckets=_RATIOS,
)
ROUND_TRIP = Histogram(
    "epcc_client_round_trip_seconds",
    "As robots report them: until the step that took the plan.",
    ["task"],
    buckets=_SECONDS,
)
CLIENT_STEPS = Counter("epcc_client_steps", "Control steps that robots report.", ["task"])
HELD_STEPS = Counter("epcc_client_held_steps", "Of those, the ones without a plan.", ["task"])
CYCLES = Counter("epcc_cycles", 'Cycles that robots report, by outcome: "success" or "failure".', ["task", "outcome"])
HALTED = Gauge("epcc_robots_halted", "Robots that have halted, and wait for their program.", ["task"])


@cache
def series(metric: Metric, *labels: str) -> Metric:
    """As `metric.labels`, which would cost a tenth of a lean plan."""
    return metric.labels(*labels)


def replace(gauge: Gauge, values: Mapping[tuple[str, ...], float]) -> None:
    """Sets these series and drops the rest, with no moment at which a scrape finds none."""
    for labels, value in values.items():
        gauge.labels(*labels).set(value)
    for family in gauge.collect():
        for stale in {tuple(sample.labels.values()) for sample in family.samples} - values.keys():
            gauge.remove(*stale)
