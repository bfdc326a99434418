"""Where a model's labels are at home: which of its data sets an image looks like.

Training never shows a label the images of another data set, so the detector answers at random
there. docs/merged-labels.md has the method and the figures.
"""

import base64
from collections.abc import Sequence

import safetensors.torch
import torch
from torch import Tensor, nn

FOLDS = 5
FEWEST_IMAGES = 10
# The covariance lies this far towards its diagonal, as a few images cannot estimate more.
SHRINKAGE = 0.1
# These three are in standard deviations of held-out images. Two sets are told apart if their means
# differ by the first. An image must then be so far from the one, and so near to the other.
APART, UNLIKE, LIKE = 2.0, 1.75, 3.0
ALIKE = 0.7  # Sets that are no further apart in a few images will not be in more.
# An image is foreign to a set beyond this multiple of the squared distance of most of the set.
REACH, MOST = 1.3, 0.95
NEVER = 2.0**100


def looks_of(maps: Sequence[Tensor], strides: Sequence[int], sizes: Tensor) -> Tensor:
    """(B, D): the mean of each channel over the cells inside the (B, 2) heights and widths."""
    means = []
    for level, stride in zip(maps, strides, strict=False):
        rows, columns = (torch.arange(n, device=level.device) * stride for n in level.shape[2:])
        inside = (rows[:, None] < sizes[:, :1, None]) & (columns < sizes[:, 1:, None])
        means.append((level.float() * inside[:, None]).sum((2, 3)) / inside.sum((1, 2))[:, None])
    return torch.cat(means, 1)


class Homes(nn.Module):
    """A linear discriminant of S data sets, and which of the model's stored phrases each has.

    Attributes:
        whitening: (D, D) turns looks into coordinates in which a set spreads equally every way.
        centres: (S, D) the sets' means in those coordinates.
        margins: (S, S) how much nearer an image must be to the row to rule the column out.
        radii: (S,) how far from its centre an image can be and still look like a set.
        members: (S, P) ones for the rows of the text encoder's table that a set has.
    """

    whitening: Tensor
    centres: Tensor
    margins: Tensor
    radii: Tensor
    members: Tensor

    def __init__(self, **values: Tensor) -> None:
        super().__init__()
        for name in ('whitening', 'centres', 'margins', 'radii', 'members'):
            self.register_buffer(name, values[name].float().contiguous(), persistent=False)

    @classmethod
    def fit(cls, looks: Sequence[Tensor], members: Tensor) -> 'Homes | None':
        """From each set's (n, D) looks in the order of its files; None if no set is told apart.

        Every limit comes from images that the discriminant was not fitted on. Neighbours are held
        out together, since they may be frames of one video.
        """
        enough = torch.tensor([len(own) >= FEWEST_IMAGES for own in looks])
        if enough.sum() < 2 or not all(own.isfinite().all() for own in looks):
            return None
        # A set of a few images may look like anything, so its labels are at home everywhere.
        members = (members & ~members[~enough].any(0))[enough]
        sets = [own.cpu().double() for own in looks if len(own) >= FEWEST_IMAGES]
        distances = _held_out(sets)
        margins = _margins(distances)
        if (margins == NEVER).all():
            return None
        radii = REACH * torch.stack([own[:, i].quantile(MOST) for i, own in enumerate(distances)])
        whitening, centres = _discriminant(sets)
        limits = dict(margins=margins, radii=radii)
        return cls(whitening=whitening, centres=centres, members=members, **limits)

    @classmethod
    def from_stored(cls, stored: str) -> 'Homes':
        """The inverse of ``stored``."""
        return cls(**safetensors.torch.load(base64.b64decode(stored)))

    def stored(self) -> str:
        """As text, to be kept with the model's words."""
        return base64.b64encode(safetensors.torch.save(dict(self.named_buffers()))).decode()

    def bound_rows(self) -> set[int]:
        """The phrases that some image can be the wrong place for."""
        return set(self._homeless(self.margins < NEVER).nonzero()[:, 1].tolist())

    def forward(self, looks: Tensor) -> Tensor:
        """(B, P): which phrases are out of place in each image, as all their sets are ruled out."""
        distances = _distances(looks, self.whitening, self.centres)
        leads = distances[:, None] - distances[..., None] > self.margins
        return self._homeless((leads & (distances <= self.radii)[..., None]).any(1))

    def _homeless(self, ruled_out: Tensor) -> Tensor:
        return ((~ruled_out).float() @ self.members == 0) & (self.members.sum(0) > 0)


def look_alike(looks: Sequence[Tensor]) -> bool:
    """Whether these few (n, D) looks of each set already show that none can be told apart."""
    if not all(len(own) >= 2 * FEWEST_IMAGES and own.isfinite().all() for own in looks):
        return False
    *_, separation = _leads(_held_out([own.cpu().double() for own in looks]))
    return not (separation > ALIKE).any()


def _discriminant(sets: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """The whitening and the centres. Each set counts the same, whatever its size."""
    covariance = sum((own.T.cov() for own in sets), torch.zeros(())) / len(sets)
    variances = covariance.diagonal() + 1e-3 * covariance.diagonal().mean() + 1e-8
    whitening = torch.linalg.cholesky(covariance.lerp(variances.diag(), SHRINKAGE)).inverse().T
    return whitening, torch.stack([own.mean(0) for own in sets]) @ whitening


def _distances(looks: Tensor, whitening: Tensor, centres: Tensor) -> Tensor:
    """(B, S), squared."""
    return ((looks @ whitening)[:, None] - centres).square().sum(2)


def _held_out(sets: Sequence[Tensor]) -> list[Tensor]:
    """For each set, the (n, S) distances of its images."""
    folds = [own.tensor_split(FOLDS) for own in sets]
    distances = []
    for i in range(FOLDS):
        fitted = _discriminant([torch.cat(own[:i] + own[i + 1 :]) for own in folds])
        distances.append([_distances(own[i], *fitted) for own in folds])
    return [torch.cat(own) for own in zip(*distances, strict=True)]


def _leads(distances: Sequence[Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """(S, S): the mean and spread of how much nearer the row's images are to it than to the
    column, and by how many such spreads the two sets differ."""
    leads = [own - own[:, [index]] for index, own in enumerate(distances)]
    mean = torch.stack([own.mean(0) for own in leads])
    spread = torch.stack([own.std(0) for own in leads])
    return mean, spread, (mean + mean.T) / ((spread.square() + spread.T.square()) / 2).sqrt()


def _margins(distances: Sequence[Tensor]) -> Tensor:
    mean, spread, separation = _leads(distances)
    shares = torch.tensor([1 / len(own) for own in distances])
    doubt = 2 * (shares + shares[:, None]).sqrt()
    margins = torch.maximum(UNLIKE * spread.T - mean.T, mean - LIKE * spread).clamp(min=0)
    return margins.where(separation > APART + doubt, NEVER)
