"""Values that one visual encoder gave mean nothing to a model that was trained with another."""

import hashlib

import safetensors.torch

from epcc.models.vision import Eyes


def sight_digest(eyes: Eyes) -> str:
    weights = {name: tensor.contiguous() for name, tensor in eyes.state_dict().items()}
    return hashlib.sha256(safetensors.torch.save(weights)).hexdigest()[:16]
