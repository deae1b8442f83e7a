"""The methods that the study compares, by name. Importing this loads no more than the standard library.

A method is the module of its name, which has what `MethodModule` lists.
"""

from __future__ import annotations

import hashlib
import importlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

if TYPE_CHECKING:
    import optuna

    from epcc.client.link import Link
    from epcc.models.task import Record
    from epcc.planner.problem import Controller
    from epcc.sim.tasks import SimTask

METHODS = {
    "epcc": "EPCC",
    "any-table": "EPCC, any table",
    "dp": "Imitation (DP)",
    "sped-up": "Sped-up imitation",
    "sail": "SAIL",
    "skip": "SkiP",
    "sup": "SuP",
    "play-goal": "Play+Goal",
    "expert-only": "Expert-Only",
    "select": "Select",
    "epcc-ws": "EPCC-WS",
    "epcc-paper": "EPCC, the paper's cost",
}
SERVED = ("epcc", "any-table")  # pretrained bundles, which hold their own settings
TUNABLE = [name for name in METHODS if name not in (*SERVED, "dp")]  # dp is frozen
TUNED = Path(__file__).parent / "tuned"
PRETRAINED = Path(__file__).parents[1] / "pretrained"


class MethodModule(Protocol):
    """Only a method in TUNABLE has one."""

    Settings: type[Record]  # with a default for every field

    def suggest(self, trial: optuna.Trial, task: SimTask) -> Record:
        """Parameters are named as their fields, so that the first trial can be the defaults."""

    def controller(self, task: SimTask, settings: Any, folder: Path | None = None) -> Controller: ...


def bundle_folder(task: SimTask) -> Path:
    from epcc.models.bundle import PRETRAINED as BUNDLES

    return BUNDLES / task.name


def any_table_folder(task: SimTask) -> Path:
    if task.imitation != "pusht":
        raise ValueError(f"any-table is a model of the Push-T tables from state, so it cannot run {task.name}.")
    return bundle_folder(task).with_name("any-table")


def served_folder(method: str, task: SimTask) -> Path:
    return _WEIGHTS[method][0](task)


def plain_bundle_folder(task: SimTask) -> Path:
    """Of the table that the demonstrations were made on."""
    return bundle_folder(task).with_name(task.imitation)


def policy_folder(task: SimTask) -> Path:
    return PRETRAINED / task.imitation


def own_folder(method: str) -> Callable[[SimTask], Path]:
    """For weights that a method learns from the demonstrations alone, which all Push-T tables share."""
    return lambda task: PRETRAINED / method / task.imitation


# The folders that each method reads. A caller's `folder` stands in for the first.
_WEIGHTS: dict[str, tuple[Callable[[SimTask], Path], ...]] = {
    "epcc": (bundle_folder,),
    "any-table": (any_table_folder,),
    "dp": (policy_folder,),
    "sped-up": (policy_folder,),
    "sail": (own_folder("sail"), policy_folder),
    "skip": (own_folder("skip"), policy_folder),
    "sup": (own_folder("sup"), policy_folder),
    "play-goal": (bundle_folder, own_folder("play-goal")),
    "expert-only": (own_folder("expert-only"), plain_bundle_folder),
    "select": (bundle_folder, policy_folder),
    "epcc-ws": (bundle_folder, policy_folder),
    "epcc-paper": (bundle_folder,),
}


def method_link(method: str, task: SimTask, folder: Path | None = None) -> Link:
    """The method with its tuned settings, in this process, served under the task's name.

    EPCC takes no shortcuts here: the study is of contouring control.
    """
    from epcc.bench.imitation import imitation_link
    from epcc.models.bundle import load_bundle
    from epcc.planner.adaptive import planner_for
    from epcc.service.local import LocalLink

    if method == "dp":
        return imitation_link(task, folder)
    if method in SERVED:
        bundle = load_bundle(folder or served_folder(method, task))
        return LocalLink({task.name: planner_for(bundle, {"shortcuts": False})})
    return LocalLink({task.name: method_module(method).controller(task, tuned_settings(method, task), folder)})


def fingerprint(method: str, task: SimTask, folder: Path | None = None) -> str:
    """Changes with the weights or the tuned settings. It reads only manifests, which hold their weights' checksums."""
    folders = [find(task) for find in _WEIGHTS[_known(method)]]
    manifests = [json.loads((one / "manifest.json").read_bytes()) for one in (folder or folders[0], *folders[1:])]
    settings = tuned_settings(method, task).model_dump(mode="json") if method in TUNABLE else None
    return hashlib.sha256(json.dumps([method, manifests, settings], sort_keys=True).encode()).hexdigest()[:16]


def method_module(method: str) -> MethodModule:
    if _known(method) not in TUNABLE:
        raise ValueError(f"{method} has no settings to tune here; these have: {', '.join(TUNABLE)}.")
    return cast(MethodModule, importlib.import_module(f"{__name__}.{method.replace('-', '_')}"))


def tuned_on(task: SimTask) -> str:
    """The task whose settings this one takes."""
    if task.coasting_s is None:
        return task.name.removesuffix("-pixels")
    return "slippery-pusht" if task.coasting_s else "pusht"


def tuned_settings(method: str, task: SimTask) -> Record:
    """The method's defaults, where it has not been tuned."""
    return method_module(method).Settings.model_validate(_stored(method).get(tuned_on(task), {}))


def store_settings(method: str, task: SimTask, settings: Record) -> Path:
    from epcc.data.files import replacing

    stored = _stored(method) | {tuned_on(task): settings.model_dump(mode="json")}
    with replacing(file := TUNED / f"{method}.json") as draft:
        draft.write_text(json.dumps(stored, indent=1) + "\n")
    return file


def _stored(method: str) -> dict[str, Any]:
    file = TUNED / f"{method}.json"
    return json.loads(file.read_bytes()) if file.exists() else {}


def _known(method: str) -> str:
    if method not in METHODS:
        raise ValueError(f"Unknown method {method!r}; the methods are: {', '.join(METHODS)}.")
    return method
