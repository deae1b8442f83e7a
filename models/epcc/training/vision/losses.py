"""What each part of the visual encoder is trained on."""

import math

import torch
from torch import Tensor
from torch.nn.functional import softplus

from epcc.models.glimpse import compose, glimpse, rotation, to_images
from epcc.models.task import SeenObject
from epcc.models.vision import CELL, Eye, Look, centred
from epcc.training.vision.disturb import disturb, image_grid, move_view
from epcc.training.vision.survey import Survey

_FRAMES = 48


def search_loss(eye: Eye, survey: Survey) -> Tensor:
    """Of the finder and the steadier, on whole frames."""
    device, objects = eye.finder.cells.device, survey.camera.objects
    batch = torch.randint(len(survey.frames), (_FRAMES,))
    poses, visible = survey.poses[batch].to(device), survey.visible[batch].to(device)
    images, absent = to_images(survey.frames[batch].to(device)), torch.zeros_like(visible)
    grid, chosen = image_grid(images), int(torch.randint(len(objects), ()))
    # In a few frames one object is painted out, and the last shows nothing at all.
    erased, reach = slice(0, None, _FRAMES // 4), objects[chosen].radius + 1
    hole = (grid - poses[erased, chosen, None, None, :2]).norm(dim=3) < reach
    images[erased] = to_images(survey.background[None].to(device)).where(hole[:, None], images[erased])
    visible[erased] &= (poses[erased, :, :2] - poses[erased, chosen, None, :2]).norm(dim=2) > 2 * reach
    images[-1] = images.new_empty(3, 1, 1).uniform_() + 0.3 * float(torch.rand(())) ** 2 * torch.randn_like(images[-1])
    absent[erased, chosen], absent[-1], visible[-1] = True, True, False
    images, movement = move_view(images, eye.steadier.edge)
    poses = torch.stack([eye.steadier.undo(pose, -movement) for pose in poses.unbind(dim=1)], dim=1)
    images = disturb(images, grid, poses[:, chosen, :2], objects[chosen].radius, covered=0.45)

    logits, votes = eye.finder.votes(centred(images))
    gaps = eye.finder.cells - poses[..., :2, None]
    nearness = (-gaps.square().sum(dim=2) / (2 * (0.55 * CELL) ** 2)).softmax(dim=2)
    errors = 0.5 * _length(votes - poses[..., :2, None], 2)
    finding = (nearness * (errors - logits.log_softmax(dim=2))).sum(dim=2)
    presence = logits.logsumexp(dim=2)
    finding = (finding + softplus(-presence)) * visible + softplus(presence) * absent
    return finding.mean() + 3 * _length(eye.steadier(images) - movement, 1).mean()


def refine(eye: Eye, survey: Survey, rows: Tensor) -> tuple[list[Tensor], Tensor]:
    """Each object's poses (B, 3) in these rows of the survey, refined from a rough start, and the error in px."""
    device = eye.finder.cells.device
    images = to_images(survey.frames[rows].to(device))
    refined, errors = [], []
    for index, (seen, refiner) in enumerate(zip(survey.camera.objects, eye.refiners, strict=True)):
        poses = survey.poses[rows, index].to(device)
        roughness = (0.7 * torch.randn_like(poses[:, :1])).exp()
        start = poses + 0.5 * refiner.units * roughness * torch.randn_like(poses)
        refined.append(compose(start, refiner.units * _look(refiner.close, images, start, poses, seen)[0]))
        error = _length((refined[-1] - poses) * poses.new_tensor([1, 1, 0.6 * seen.radius]), 1)  # of its outline
        if refiner.coarse:
            start = poses + refiner.units * roughness * torch.randn_like(poses)
            start[:, 2].uniform_(0, math.tau)
            guess, offsets = _look(refiner.coarse, images, start, poses, seen)
            angles = seen.symmetry * (poses - start)[:, 2:]
            direction = torch.cat([angles.cos(), angles.sin()], dim=1)
            error = error + 0.2 * _length(guess[:, :2] - offsets, 1) + 2 * _length(guess[:, 2:] - direction, 1)
        errors.append(error * survey.visible[rows, index].to(device))
    return refined, torch.stack(errors).mean()


def _look(look: Look, images: Tensor, start: Tensor, poses: Tensor, seen: SeenObject) -> tuple[Tensor, Tensor]:
    """What is read off a disturbed glimpse from `start`, and where in that glimpse the object truly is (B, 2)."""
    offsets = ((poses - start)[:, None, :2] @ rotation(-start[:, 2]))[:, 0]
    return look(disturb(glimpse(images, start, look.grid), look.grid, offsets, seen.radius, covered=0.5)), offsets


def _length(vectors: Tensor, dim: int) -> Tensor:
    return (vectors.square().sum(dim=dim) + 0.02**2).sqrt()
