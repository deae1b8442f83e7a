"""From the evidence to a verdict. The thresholds come from the cases in docs/training.md."""

import math
from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from epcc.models.fitness import Fitness
from epcc.training.evidence import Band, Evidence

# Misses, as `evidence` defines them.
POOR_ON_PLAY = 0.55
POOR_ON_DEMONSTRATIONS = 0.65  # higher, as they may rightly come from another table or another controller
USELESS = 0.8
SLOW_PLAY = 1.5  # times the demonstrations' pace
MISTIMED = 2.0  # see `Evidence.timing_gain`
POOR_PROGRESS = 0.5
NO_PROGRESS = 0.05

_SUBJECTS = {"robot": "the robot's", "object": "the objects'"}


class Finding(NamedTuple):
    words: str
    max_pace: float = math.inf


NO_PLAY = Finding(
    "There is no play: the world model learned from demonstrations alone, so it supports no speed-up. To go faster,"
    " record play with `epcc record` and train again with --play.",
    1.0,
)


def judge(evidence: Evidence, *known: Finding) -> Fitness:
    """The worst finding sets the cap, and comes first."""
    findings = [*known, *_on_play(evidence), *_on_demonstrations(evidence), *_on_plans(evidence)]
    findings.sort(key=lambda finding: finding.max_pace)
    cap, reasons = min((finding.max_pace for finding in findings), default=1.0), tuple(f.words for f in findings)
    if cap == math.inf:
        return Fitness(verdict="fit", max_pace=None, reasons=reasons)
    return Fitness(verdict="limited" if cap else "unfit", max_pace=cap, reasons=reasons)


def headline(fitness: Fitness) -> str:
    if fitness.max_pace is None:
        return "Fit to run, as fast as its play covered"
    if fitness.max_pace:
        return f"Limited to {fitness.max_pace:g}× the demonstrations' pace"
    return "Unfit to run: it will not move a robot"


def _on_play(evidence: Evidence) -> Iterator[Finding]:
    if evidence.play_pace is not None:
        words = f"The largest motions of play are {evidence.play_pace:.1f}× the demonstrations'"
        if evidence.play_pace < SLOW_PLAY:
            cap = max(1.0, round(evidence.play_pace, 1))
            yield Finding(f"{words}, and plans can go no faster. Record play at about 3×.", cap)
        else:
            yield Finding(f"{words}.")
    if evidence.bands:
        yield _on_bands(evidence.bands, _SUBJECTS[evidence.subject])
    elif evidence.bands is not None:
        subject = _SUBJECTS[evidence.subject]
        yield Finding(f"Held-out play shows too little of {subject} motion to test the model. Record more of it.", 1.0)


def _on_bands(bands: list[Band], subject: str) -> Finding:
    typical, trusted = median(band.miss for band in bands), [band for band in bands if band.miss < POOR_ON_PLAY]
    words = f"On held-out play the model misses {typical:.0%} of {subject} motion"
    remedy = "Record more play, check that each action is stored with the observation it answers, or raise --effort."
    if typical >= USELESS:
        return Finding(f"{words}, little better than predicting none. {remedy}", 0.0)
    if not trusted:
        return Finding(f"{words}, too much to plan a speed-up with. {remedy}", 1.0)
    if (fastest := trusted[-1]) != bands[-1]:
        words += f", but {bands[-1].miss:.0%} beyond {bands[-1].low:g}× the demonstrations' pace."
        return Finding(f"{words} Record more fast play.", fastest.high)
    return Finding(f"{words}.")


def _on_demonstrations(evidence: Evidence) -> Iterator[Finding]:
    if not evidence.demonstrations:
        yield Finding("The demonstrations are too short to test the model on.", 1.0)
    for role, miss in evidence.demonstrations.items():
        words = f"On demonstrations that it never saw, the model misses {miss:.0%} of {_SUBJECTS[role]} motion."
        if miss < POOR_ON_DEMONSTRATIONS:
            yield Finding(words)
        else:
            remedy = "It needs enough play with the same units, scene and kind of contact as they have."
            yield Finding(f"{words} {remedy}", 0.0 if miss >= USELESS else 1.0)
    if evidence.timing_gain > MISTIMED:  # no cap: only the play's timing matters, and it may be the right one
        yield Finding(
            f"The robot is predicted {evidence.timing_gain:.0f} times better with the demonstrations' actions a step"
            " earlier or later. Make sure that the play, at least, has the timing with which the robot will run."
        )


def _on_plans(evidence: Evidence) -> Iterator[Finding]:
    if (progress := evidence.progress) is None:
        return
    words = f"In the model's imagination, plans close {progress:.0%} of the gap to where a demonstration goes next."
    if progress >= POOR_PROGRESS:
        yield Finding(words)
    else:
        remedy = "Unless the world model is at fault, record more demonstrations or raise --effort."
        yield Finding(f"{words} {remedy}", 1.0 if progress >= NO_PROGRESS else 0.0)
