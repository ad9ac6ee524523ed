"""Random views of scenes, made on the training device, and where the faces are in them.

Points are complex numbers x + iy, as in `ageest_cli.faces.windows`.
"""

import math
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn import functional

from ageest_cli.faces.align import PADDING
from ageest_cli.training.augment import degrade
from model.detector.scenes import CLEAR, DOUBTFUL

_SMALLEST_VIEWED, _LARGEST_VIEWED = 14, 128  # a face's side, in pixels of a view
_ZOOMS = (0.33, 2.5)


class Faces(NamedTuple):
    """Each field is [pictures, faces, ...]."""

    state: Tensor
    centre: Tensor
    width: Tensor
    height: Tensor
    points: Tensor

    @classmethod
    def of(cls, numbers: Tensor) -> Self:
        """From the state, centre, width, height and five points of each face, as 15 numbers."""
        points = torch.view_as_complex(numbers[..., 5:].unflatten(-1, (5, 2)).contiguous())
        centre = torch.complex(numbers[..., 1], numbers[..., 2])
        return cls(numbers[..., 0], centre, numbers[..., 3], numbers[..., 4], points)

    @property
    def side(self) -> Tensor:
        return torch.maximum(self.width, self.height)

    @property
    def direction(self) -> Tensor:
        """Across the face. In a profile the eyes coincide, and the way to the mouth still tells."""
        eyes, mouth = self.points[..., :2], self.points[..., 3:]
        across = (eyes + mouth).diff()[..., 0] - 1j * (mouth - eyes).sum(-1)
        return across / across.abs().clamp(min=1e-6)

    def doubting(self, which: Tensor) -> Self:
        return self._replace(state=torch.where(which, self.state.clamp(max=DOUBTFUL), self.state))

    def pick(self, which: Tensor) -> Self:
        """In each picture, the faces with these indices."""
        pictures = torch.arange(len(which), device=which.device)[:, None]
        return type(self)(*(field[pictures, which] for field in self))

    def draw(self, count: int) -> Self:
        """Clear faces at random; where a picture has none, any others."""
        chances = (self.state == CLEAR) + torch.full_like(self.width, 1e-6)
        return self.pick(torch.multinomial(chances, count, replacement=True))


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    return torch.empty(like.shape, device=like.device).uniform_(low, high)


def scatter(like: Tensor, reach: float) -> Tensor:
    return torch.complex(uniform(like, -reach, reach), uniform(like, -reach, reach))


def turned(angle: Tensor) -> Tensor:
    return torch.complex(angle.cos(), angle.sin())


def cut(pictures: Tensor, centre: Tensor, axis: Tensor, size: int) -> Tensor:
    """For centres and axes [pictures, K], squares whose top edge is `axis`: [pictures * K, ...]."""
    steps = (torch.arange(size, device=pictures.device) + 0.5) / size - 0.5
    half = pictures.shape[-1] / 2
    centre, axis = (centre / half - (1 + 1j))[..., None, None], (axis / half)[..., None, None]
    places = centre + axis * (steps + 1j * steps[:, None])
    grid = torch.view_as_real(places).flatten(1, 2)
    squares = functional.grid_sample(pictures - float(PADDING[0]), grid, align_corners=False)
    return squares.unflatten(2, (-1, size)).transpose(1, 2).flatten(0, 1) + PADDING[0]


def random_views(scenes: Tensor, faces: Faces, size: int) -> tuple[Tensor, Faces]:
    """A view of each scene, mostly around one of its faces, and now and then turned any way."""
    scenes, faces = _mirrored_half(scenes, faces.doubting(faces.side < _SMALLEST_VIEWED))
    chosen, side = faces.draw(1), scenes.shape[-1]
    has_face, each = chosen.state == CLEAR, chosen.width
    wanted = uniform(each, math.log(_SMALLEST_VIEWED), math.log(_LARGEST_VIEWED)).exp()
    # Parts of a face that is too large must not pass for faces.
    wanted = torch.where(uniform(each, 0, 1) < 0.08, uniform(each, 130, 420), wanted)
    zoom = torch.where(has_face, wanted / chosen.side, uniform(each, -0.7, 0.7).exp())
    kind, anyway = uniform(each, 0, 1), uniform(each, -math.pi, math.pi)
    quarters = (anyway / (math.pi / 2)).round() * (math.pi / 2) * (kind < 0.2)
    angle = torch.where(kind > 0.85, anyway, quarters + 0.25 * torch.randn_like(each) * kind)
    step = turned(angle) / zoom.clamp(*_ZOOMS)
    room = (size - chosen.side / step.abs()).clamp(min=size / 4) / 2
    around_face = chosen.centre + scatter(each, 1) * room * step
    centre = torch.where(has_face, around_face, scatter(each, side / 5) + side * (0.5 + 0.5j))

    pixels = degrade(cut(scenes, centre, step * size, size), "light")
    middle = size * (0.5 + 0.5j)
    moved = Faces(
        faces.state,
        (faces.centre - centre) / step + middle,
        faces.width / step.abs(),
        faces.height / step.abs(),
        (faces.points - centre[..., None]) / step[..., None] + middle,
    )
    offset = moved.centre - middle
    outside = torch.maximum(offset.real.abs(), offset.imag.abs()) > size / 2 - moved.side / 8
    return _faded(pixels), moved.doubting(outside | (moved.side < 0.9 * _SMALLEST_VIEWED))


def _mirrored_half(scenes: Tensor, faces: Faces) -> tuple[Tensor, Faces]:
    half, side = len(scenes) // 2, scenes.shape[-1]
    scenes[:half] = scenes[:half].flip(-1)
    centre, points = faces.centre.clone(), faces.points.clone()
    centre[:half] = side - centre[:half].conj()
    eyes, nose, mouth = (side - points[:half].conj()).split([2, 1, 2], -1)
    points[:half] = torch.cat([eyes.flip(-1), nose, mouth.flip(-1)], -1)
    return scenes, faces._replace(centre=centre, points=points)


def _faded(pixels: Tensor) -> Tensor:
    """Some become old prints and dark rooms: little contrast, and grain."""
    some = pixels[::6]
    each = some[:, :1, :1, :1]
    contrast = uniform(each, 0.25, 0.9)
    some.mul_(contrast).add_((1 - contrast) * uniform(each, 0, 255))
    some.add_(torch.randn_like(some[:, :1]) * uniform(each, 0, 6))
    return pixels.clamp_(0, 255)
