"""The visual encoder: from a camera's frame to the pose of each object that play showed it.

It finds each object roughly, then looks closely at a glimpse that is centred and turned on it. Last, it takes out
any small movement of the camera itself. Poses are those of `glimpse`.
"""

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import softshrink

from epcc.models.features import MLP, fast_training
from epcc.models.glimpse import compose, glimpse, lattice, to_images
from epcc.models.task import Camera, SeenObject, TaskSpec

_OUT_OF_VIEW = -1.0  # log odds below which an object is taken to be missing
CELL = 8  # px along each side of a cell of the finder's map
_BANDS = 4
_STILL = 0.1  # px: a camera that seems to have moved less than this has not


Part = TypeVar("Part", bound=nn.Module)


class Several(nn.ModuleList, Generic[Part]):
    """A ModuleList whose items have a type."""

    def __iter__(self) -> Iterator[Part]:
        return cast(Iterator[Part], super().__iter__())


class Finder(nn.Module):
    """Each cell of a coarse map says, for each object, how near it is and where exactly."""

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        self.hidden = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, stride=4), nn.ReLU()),
            *(nn.Conv2d(16, 16, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(16, 16, 3, padding=1), nn.ReLU()),
            *(nn.Conv2d(16, 16, 3, padding=2, dilation=2), nn.ReLU()),
        )
        self.head = nn.Conv2d(16, 3 * len(camera.objects), 1)
        across, down = (CELL * (torch.arange(size // CELL) + 0.5) - size / 2 for size in (camera.width, camera.height))
        self.cells = nn.Buffer(torch.stack(torch.meshgrid(across, down, indexing="xy")).flatten(1), persistent=False)
        self._shape = (-1, len(camera.objects), 3, self.cells.shape[1])

    def votes(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (B, objects, cells), and each cell's x and y (B, objects, 2, cells)."""
        with fast_training(self):
            hidden = self.hidden(images)
        logits, offsets = self.head(hidden.float()).reshape(self._shape).split_with_sizes([1, 2], dim=2)
        return logits[:, :, 0], self.cells + CELL * offsets

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The vote (B, objects, 2), and the log odds that each object is in view (B, objects)."""
        logits, votes = self.votes(images)
        # Sharpened: a look-alike elsewhere must not pull the answer to somewhere between the two.
        return (votes @ (3 * logits).softmax(dim=2)[..., None])[..., 0], logits.logsumexp(dim=2)


class Steadier(nn.Module):
    """How the view has moved since play: x and y, then turn and zoom as the px that they move the image's edge by.

    It reads the brightness along a few bands of rows and of columns, where the scene's fixed edges stand out.
    """

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        self.edge = max(camera.width, camera.height) / 2
        self.rows, self.columns = (
            nn.Buffer(torch.eye(_BANDS)[torch.arange(size) * _BANDS // size].T * (_BANDS / size), persistent=False)
            for size in (camera.height, camera.width)
        )
        self.hidden = MLP(_BANDS * (camera.width + camera.height - 2), 96, 3)
        self.head = nn.Linear(96, 4)

    def forward(self, images: Tensor) -> Tensor:
        """(B, 4)"""
        red, green, blue = images.unbind(dim=1)
        brightness = red + green + blue  # exported, `sum` is several times slower
        profiles = (self.rows @ brightness, (brightness @ self.columns.T).transpose(1, 2))
        edges = torch.cat([(profile[..., 1:] - profile[..., :-1]).flatten(1) for profile in profiles], dim=1)
        movement: Tensor = self.head(self.hidden((3 * edges).tanh()))
        return movement

    def undo(self, poses: Tensor, movement: Tensor) -> Tensor:
        """Poses (B, 3) in a moved view → in the view of play. Exact to first order in the turn."""
        x, y, angle = poses.unbind(dim=1)
        right, down, turn, zoom = (movement / movement.new_tensor([1, 1, self.edge, self.edge])).unbind(dim=1)
        return torch.stack([x + right + zoom * x - turn * y, y + down + zoom * y + turn * x, angle + turn], dim=1)


class Look(nn.Module):
    """Reads a few numbers off a glimpse of `points` × `points` that spans an object."""

    def __init__(self, seen: SeenObject, points: int, outputs: int) -> None:
        super().__init__()
        self.span = 2 * seen.radius + 4  # px
        self.grid = nn.Buffer(lattice(points, self.span / points), persistent=False)
        channels = 512 // points  # a small glimpse can afford more
        self.hidden = nn.Sequential(
            *(nn.Conv2d(3, 16, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Conv2d(16, channels, 4, stride=2, padding=1), nn.ReLU()),
            *(nn.Flatten(), nn.Linear(channels * points**2 // 16, 96), nn.ReLU(), nn.Linear(96, 96), nn.ReLU()),
        )
        self.head = nn.Linear(96, outputs)

    def forward(self, glimpses: Tensor) -> Tensor:
        with fast_training(self):
            hidden = self.hidden(centred(glimpses))
        outputs: Tensor = self.head(hidden.float())
        return outputs


class Refiner(nn.Module):
    """From about where an object is to its exact pose: a coarse look for the angle, if it has one, then a close one."""

    def __init__(self, seen: SeenObject) -> None:
        super().__init__()
        self.symmetry = seen.symmetry
        self.coarse = Look(seen, 16, 4) if seen.symmetry else None  # px to its centre, then a direction
        self.close = Look(seen, 32 if seen.radius > 8 else 16, 3)  # the change of pose, in `units`
        step = self.close.span / 32
        self.units = nn.Buffer(torch.tensor([step, step, 0.1 * bool(seen.symmetry)]), persistent=False)

    def forward(self, images: Tensor, places: Tensor) -> Tensor:
        """(B, 3, H, W), (B, 2) → (B, 3)"""
        poses = torch.cat([places, torch.zeros_like(places[:, :1])], dim=1)
        if self.coarse:
            offsets, cos, sin = self.coarse(glimpse(images, poses, self.coarse.grid)).split_with_sizes([2, 1, 1], dim=1)
            poses = torch.cat([places + offsets, torch.atan2(sin, cos) / self.symmetry], dim=1)
        return compose(poses, self.units * self.close(glimpse(images, poses, self.close.grid)))


class Eye(nn.Module):
    """All that is learned for one camera."""

    def __init__(self, camera: Camera) -> None:
        super().__init__()
        self.camera = camera
        self.finder, self.steadier = Finder(camera), Steadier(camera)
        self.refiners = Several[Refiner](Refiner(seen) for seen in camera.objects)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]  # as frames are stored

    def locate(self, images: Tensor) -> tuple[list[Tensor], Tensor]:
        """Each object's poses (B, 3) in the images as they are, and the finder's log odds (B, objects)."""
        found, odds = self.finder(centred(images))
        return [refiner(images, places) for refiner, places in zip(self.refiners, found.unbind(1), strict=True)], odds

    def forward(self, frames: Tensor) -> Tensor:
        """uint8 RGB (B, H, W, 3) → the camera's `values` (B, V). Those of an object that is not in view are NaN."""
        images = to_images(frames)
        (poses, odds), movement = self.locate(images), softshrink(self.steadier(images), _STILL)
        blanks = torch.where(odds >= _OUT_OF_VIEW, 0.0, torch.nan).split_with_sizes([1] * len(poses), dim=1)
        steady = [self.steadier.undo(pose, movement) + blank for pose, blank in zip(poses, blanks, strict=True)]
        return pose_values(steady, self.camera)


class Eyes(Several[Eye]):
    """One for each of a task's cameras, in order."""

    def __init__(self, task: TaskSpec) -> None:
        super().__init__(map(Eye, task.cameras.values()))


def centred(images: Tensor) -> Tensor:
    return 4 * (images - images.mean(dim=(2, 3), keepdim=True))


def pose_values(poses: Sequence[Tensor], camera: Camera) -> Tensor:
    """Each object's poses (B, 3) → (B, V): px from the top left corner, and angles times their symmetry."""
    values = []
    for pose, seen in zip(poses, camera.objects, strict=True):
        placed = pose * pose.new_tensor([1, 1, seen.symmetry]) + pose.new_tensor(
            [camera.width / 2, camera.height / 2, 0]
        )
        values.append(placed if seen.symmetry else placed[:, :2])
    return torch.cat(values, dim=1)
