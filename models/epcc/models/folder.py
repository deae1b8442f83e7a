"""A model on disk: a folder with a manifest and safetensors weights, named by the digest of the two."""

import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from torch import nn

from epcc.data.files import replacing
from epcc.models.task import Record, describe

FORMAT_VERSION = 5  # 2 added cameras and doubts, 3 the verdict, 4 tables and 5 the pilot; all open as they are
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"

R = TypeVar("R", bound=Record)
Module = TypeVar("Module", bound=nn.Module)


class BundleError(ValueError):
    """A model's folder is missing, damaged or in the way."""


def check_replaceable(folder: Path) -> None:
    """Only an earlier model is ever replaced."""
    if folder.exists() and (not folder.is_dir() or {path.name for path in folder.iterdir()} - {MANIFEST, WEIGHTS}):
        raise BundleError(f"{folder} exists and holds more than a bundle, so it is left alone. Choose another folder.")


def write_folder(folder: Path, manifest: Record, model: nn.Module) -> None:
    check_replaceable(folder)
    weights = safetensors.torch.save({name: tensor.contiguous() for name, tensor in model.state_dict().items()})
    header = {"format_version": FORMAT_VERSION, "weights_sha256": hashlib.sha256(weights).hexdigest()}
    with replacing(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(weights)
        (draft / MANIFEST).write_text(json.dumps(header | manifest.model_dump(mode="json"), indent=1) + "\n")


def read_folder(folder: Path, record: type[R], build: Callable[[R], Module]) -> tuple[R, Module, str]:
    """The manifest, the model that `build` makes of it with its weights loaded, and the digest."""
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if not isinstance(fields, dict):
            raise ValueError(f"{MANIFEST} must hold a JSON object")
        # Of the values, not the bytes: a checkout that changes line ends must not rename the model.
        digest = hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
        if (version := fields.pop("format_version", None)) not in range(1, FORMAT_VERSION + 1):
            raise ValueError(f"its format version is {version!r}, and this release reads 1 to {FORMAT_VERSION}")
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != fields.pop("weights_sha256", None):
            raise ValueError(f"{WEIGHTS} does not match the checksum in {MANIFEST}")
        manifest = record.model_validate(fields)
        tensors = safetensors.torch.load(weights)
        if broken := [name for name, tensor in tensors.items() if not torch.isfinite(tensor).all()]:
            raise ValueError(f"{broken[0]} holds non-finite weights")
        model = build(manifest)
        model.load_state_dict(tensors)
    except ValidationError as error:
        raise BundleError(f"Cannot load the bundle {folder}: {MANIFEST}: {describe(error)}") from None
    except json.JSONDecodeError as error:
        raise BundleError(f"Cannot load the bundle {folder}: {MANIFEST} is not JSON: {error}") from None
    except (OSError, ValueError, RuntimeError, SafetensorError) as error:
        raise BundleError(f"Cannot load the bundle {folder}: {error}") from None
    return manifest, model.requires_grad_(False).eval(), digest
