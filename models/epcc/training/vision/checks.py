"""Detecting a collapsed or uninformative latent. A low loss would not show either."""

import torch

from epcc.data.episodes import DataError
from epcc.models.glimpse import to_images
from epcc.models.vision import Eye
from epcc.training.vision.survey import Survey

_JUMPY = 0.7  # a step's median change, as a share of that between unrelated frames
_PROBED = 300  # frames
_ASTRAY = 0.25  # median error of an object's outline, as a share of its radius


def check_survey(key: str, found: Survey) -> None:
    if all(seen.role == "goal" for seen in found.camera.objects):
        raise DataError(
            f"The latent of camera {key!r} would be uninformative: nothing that it shows moves within an episode of"
            " play. Check that the camera is not frozen, and that play moves the objects."
        )
    for number, places in enumerate(found.poses[..., :2].unbind(dim=1), start=1):
        step, apart = (
            (places - others).norm(dim=1).median()
            for others in (places.roll(1, 0), places[torch.randperm(len(places))])
        )
        if step > _JUMPY * apart:
            raise DataError(
                f"The latent of camera {key!r} would be uninformative: object {number} jumps {step:.1f} px a step, and"
                f" unrelated frames differ by {apart:.1f} px. Check that the frames are in order, and that no two"
                " objects share a colour."
            )


def check_eye(key: str, eye: Eye, found: Survey) -> None:
    """The encoder's poses must agree with those that redraw the frames."""
    rows = torch.randint(len(found.rows), (_PROBED,))
    located = eye.locate(to_images(found.frames[rows]))[0]
    for index, (seen, poses) in enumerate(zip(found.camera.objects, located, strict=True)):
        gaps = (poses - found.poses[rows, index])[found.visible[rows, index]]
        error = (gaps[:, :2].norm(dim=1) + seen.radius * (seen.symmetry * gaps[:, 2] / 2).sin().abs()).median()
        if not error <= _ASTRAY * seen.radius:
            raise DataError(
                f"The latent of camera {key!r} is uninformative: the encoder misplaces object {index + 1}, of radius"
                f" {seen.radius} px, by {error:.1f} px. Look at what it attends to, and train with more --effort."
            )
