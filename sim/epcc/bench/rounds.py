"""The rounds of improving a bundle, on disk.

They lie one level deeper than a server looks, so it offers none of their bundles.
"""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

from epcc.data.files import replacing
from epcc.models.bundle import load_bundle

_ENVIRONMENT = "environment.txt"


@dataclass(frozen=True)
class Round:
    folder: Path

    @property
    def number(self) -> int:
        return int(self.folder.name)

    @property
    def environment(self) -> str:
        """The name of the one that it played in."""
        return (self.folder / _ENVIRONMENT).read_text("utf-8")

    @property
    def before(self) -> Path:
        """A copy of the bundle that was serving when the round began."""
        return self.folder / "before"

    @property
    def play(self) -> Path:
        return self.folder / "play"

    @property
    def candidate(self) -> Path:
        return self.folder / "candidate"

    @property
    def result(self) -> Path:
        """Written last."""
        return self.folder / "result.json"

    def finish(self, result: object) -> None:
        with replacing(self.result) as draft:
            draft.write_text(json.dumps(result, indent=1) + "\n")

    def knows(self, digest: str) -> bool:
        return any(path.exists() and load_bundle(path).digest == digest for path in (self.before, self.candidate))


def rounds_of(bundle: Path) -> list[Round]:
    folders = (path for path in _home(bundle).glob("*") if path.name.isdecimal())
    return sorted(map(Round, folders), key=lambda one: one.number)


def open_round(bundle: Path, environment: str) -> Round:
    """The one that was interrupted, unless the environment or the bundle has changed since; or a new one."""
    last = next(reversed(rounds_of(bundle)), None)
    if last and not last.result.exists() and last.environment == environment and last.knows(load_bundle(bundle).digest):
        return last
    new = Round(_home(bundle) / str(last.number + 1 if last else 1))
    with replacing(new.folder) as draft:
        shutil.copytree(bundle, draft / new.before.name)
        (draft / _ENVIRONMENT).write_text(environment, "utf-8")
    return new


def promote(one: Round, bundle: Path) -> None:
    """Puts the candidate in the bundle's place. A server finds either version whole, never a mixture."""
    if not one.knows(load_bundle(bundle).digest):
        raise ValueError(
            f"{bundle} was changed during this round, so it is left alone. The candidate, which beat the version"
            f" before that, is {one.candidate}."
        )
    with replacing(bundle) as draft:
        shutil.copytree(one.candidate, draft)


def _home(bundle: Path) -> Path:
    return bundle.with_name(f"{bundle.name}-rounds")
