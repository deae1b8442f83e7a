"""The bundles that a server offers."""

from pathlib import Path

from epcc.models.bundle import PRETRAINED, load_bundle
from epcc.models.folder import MANIFEST, WEIGHTS, BundleError
from epcc.planner.planner import Planner


def load_planners(
    models: Path | None, only: str | None = None, changes: dict[str, object] | None = None
) -> dict[str, Planner]:
    """A warm planner for each bundle folder in `models`, under that folder's name.

    `only` names the one to load. `changes` apply to the planner settings of each.
    """
    models = models or PRETRAINED
    if not models.is_dir():
        raise BundleError(f"There is no folder {models}.")
    if (models / MANIFEST).exists():
        raise BundleError(f"{models} is itself a bundle. Give the folder that holds it: {models.resolve().parent}")
    folders = [
        folder
        for folder in sorted(models.iterdir())
        if not folder.name.startswith(".") and any((folder / name).exists() for name in (MANIFEST, WEIGHTS))
    ]
    if not folders:
        raise BundleError(f"{models} holds no bundle: expected folders that each have a {MANIFEST}.")
    chosen = [folder for folder in folders if only in (None, folder.name)]
    if not chosen:
        raise BundleError(f"Unknown task {only!r}; {models} holds: {', '.join(folder.name for folder in folders)}.")
    bundles = {folder.name: load_bundle(folder) for folder in chosen}
    return {name: Planner(bundle, bundle.manifest.planner.changed(changes or {})) for name, bundle in bundles.items()}
