"""Training's closing report, as text."""

import textwrap

from epcc.training.pipeline import Trained
from epcc.training.verdict import headline

_SHORTCUTS = """The demonstrations all take the objects to one place, so at full pace plans take shortcuts there.
If their way matters, set shortcuts = false under [planner]."""


def written_report(trained: Trained) -> str:
    lines = [f"Median error on held-out {trained.held_out}, after 1 and {len(trained.errors)} steps:"]
    first, last = trained.errors[[0, -1]].quantile(0.5, dim=1).tolist()
    for value, soon, later in zip(trained.manifest.task.modelled, first, last, strict=True):
        lines.append(f"  {value.name:<24}{soon:>10.3g}{later:>10.3g} {value.unit}")
    if trained.model.pilot:
        lines += ["", _SHORTCUTS]
    return "\n".join([*lines, "", f"{headline(trained.fitness)}.", *reason_lines(trained, 100)])


def reason_lines(trained: Trained, width: int) -> list[str]:
    wrapper = textwrap.TextWrapper(width, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
    return [line for reason in trained.fitness.reasons for line in wrapper.wrap(reason)]
