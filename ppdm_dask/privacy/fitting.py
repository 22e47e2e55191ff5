"""From encoded people to a noisy mixture: find groups, then describe each."""

import math
from collections.abc import Sequence

import numpy as np

from ppdm_dask.errors import PpdmError
from ppdm_dask.privacy.accountant import Accountant, total_epsilon
from ppdm_dask.privacy.frame import find_axes, locate
from ppdm_dask.privacy.gaussians import Gaussians, fit_gaussians, shrunk
from ppdm_dask.privacy.groups import Groups, add_distant, find_groups
from ppdm_dask.privacy.layout import Layout, Span
from ppdm_dask.privacy.mixture import Mixture
from ppdm_dask.privacy.queries import EVIDENT, assign, noisy_counts, onto_simplex, project
from ppdm_dask.privacy.smoothing import Pieces, smooth
from ppdm_dask.summary import Array

GROUPS = 64  # Unless the caller says otherwise.
MOST_GROUPS = 512
LARGEST = 2.0**40  # Encoded values are clipped here, so that their squares fit in float32.
AXES, GROUPING, DISTANT = 0.06, 0.38, 0.05  # Parts of what is left once everyone is located.


class TooFewPeople(PpdmError):
    """The noise would drown the table. `needed_epsilon` is infinite if no epsilon would do."""

    exit_status = 3

    def __init__(self, needed_epsilon: float) -> None:
        super().__init__(needed_epsilon)
        self.needed_epsilon = needed_epsilon

    def __str__(self) -> str:
        return "There are too few people for this epsilon."


def epsilon_needed(people: float, columns: int, delta: float, first: bool = False) -> float:
    """The least epsilon at which `people`, a noisy count, show through the noise.

    `columns` counts a category once. If the whole budget went to the means, the noise in each
    would be a tenth of a deviation; a 40th for a key's `first` batch, which must find scales too.
    """
    if people < 1:
        return math.inf
    return total_epsilon([max(columns, 4) * ((40 if first else 10) / people) ** 2], delta)


def fit_mixture(
    points: Array,
    layout: Layout,
    people: float,
    accountant: Accountant,
    most_groups: int | None = None,
    fewest: float = 20,
    kept: Sequence[tuple[Array, int]] = (),
) -> Mixture:
    """A mixture of at most `most_groups` groups, for all that is left of the budget.

    `points` has an encoded row for each person, and `people` is a noisy count of them. `kept` has
    each kept column's codes, and how many codes there are. No group's noisy size is under
    `fewest`. It raises `TooFewPeople` if the noise would drown the table.

    >>> from ppdm_dask.privacy.accountant import Budget, Secret
    >>> points = np.random.default_rng(0).normal(size=(5_000, 3))
    >>> mixture = fit_mixture(points, Layout(3), 5_000, Accountant(Budget(1, 1e-6), Secret()))
    >>> mixture.draw(b"seed", chunk=0, rows=10).values.shape
    (10, 3)
    """
    columns = len(layout.numbers) + len(layout.categories)
    needed = epsilon_needed(people, columns, accountant.budget.delta, accountant.batch == 1)
    if people < fewest or needed > accountant.budget.epsilon:
        raise TooFewPeople(needed if people >= fewest else math.inf)
    points = np.clip(points, -LARGEST, LARGEST, out=np.empty(points.shape, np.float32))
    points[np.isnan(points)] = 0
    most = min(most_groups or GROUPS, MOST_GROUPS)
    labels, groups = _group(points, people, most, fewest, accountant)

    share = (0.05 + 0.25 / columns) * accountant.remaining
    [sizes], sigma = noisy_counts("sizes", [labels], [len(groups)], accountant, share)
    alive = sizes >= max(fewest, 2 * sigma)
    if not alive.any():  # The largest then stands for everyone.
        alive[sizes.argmax()] = True
        sizes[alive] = people
    sizes = np.maximum(sizes, max(sigma, 1))

    coded = [_codes(points, span) for span in layout.categories] + list(kept)
    numbers = layout.numbers
    share = accountant.remaining * len(coded) / (len(coded) + 2 * len(numbers))
    shares = _shares(coded, labels, sizes, accountant, share) if coded else []
    rough = Groups(groups.centres[:, numbers], groups.radii, sizes)
    gaussians = fit_gaussians(points.take(numbers, axis=1), labels, rough, accountant)
    return _mixture(layout, sizes, gaussians, shares, np.flatnonzero(alive), sigma)


def _group(
    points: Array, people: float, most: int, fewest: float, accountant: Accountant
) -> tuple[Array, Groups]:
    """Each person's group, and roughly where the groups are."""
    centre, radius = locate(points, people, accountant)
    offsets = (points - centre) / radius
    left = accountant.remaining
    axes, variances, rest = find_axes(offsets, people, accountant, AXES * left)
    projected = project(offsets, axes)
    room = most - most // 8  # The rest is for distant segments.
    groups = find_groups(projected, variances, people, room, fewest, accountant, GROUPING * left)
    labels = assign(projected, groups.centres)
    groups = Groups(groups.centres @ axes.T, np.sqrt(groups.radii**2 + rest), groups.sizes)
    if len(groups) < most and people > 100 * accountant.deviation(1, DISTANT * left):
        room = most - len(groups)
        labels, groups = add_distant(offsets, labels, groups, room, accountant, DISTANT * left)
    return labels, Groups(centre + radius * groups.centres, radius * groups.radii, groups.sizes)


def _codes(points: Array, span: Span) -> tuple[Array, int]:
    """Which of a category's points each row is at, and how many there are."""
    count = span.points.shape[1]
    ties = 1e-4 * np.arange(count) / count  # An unseen value may be as near to several.
    return assign(points[:, span.columns], span.points.T, ties), count


def _shares(
    coded: list[tuple[Array, int]],
    labels: Array,
    sizes: Array,
    accountant: Accountant,
    share: float,
) -> list[Array]:
    """Each group's shares of each column's values, leaning on everyone's where they are noisy."""
    codes, counts = zip(*coded, strict=True)
    totals, wobble = noisy_counts("totals", codes, counts, accountant, 0.15 * share)
    cells = [labels * count + each for each, count in coded]
    lengths = [len(sizes) * count for count in counts]
    tables, sigma = noisy_counts("shares", cells, lengths, accountant, 0.85 * share)
    trust = wobble**2 / (wobble**2 + len(sizes) * sigma**2)  # In the sum over the groups.
    shares = []
    for total, table in zip(totals, tables, strict=True):
        table = table.reshape(len(sizes), -1)
        total = (1 - trust) * total + trust * table.sum(axis=0)
        # A rare flag lies far out, so one that is only noise would pass for a segment.
        doubt = (EVIDENT if len(total) == 2 else 1.5) * wobble * math.sqrt(1 - trust)
        overall = np.where(total > doubt, total, 1e-9 * (total == total.max()))
        overall /= overall.sum()
        own = onto_simplex(overall + shrunk(table / sizes[:, None] - overall, sigma / sizes))
        shares.append(_raked(own + 1e-3 * overall, sizes, overall))
    return shares


def _raked(shares: Array, sizes: Array, overall: Array) -> Array:
    """Scaled to add up to `overall`: cutting off negative noise made rare values commoner."""
    for _ in range(5):
        shares = shares * overall / np.maximum(np.average(shares, axis=0, weights=sizes), 1e-30)
        shares /= shares.sum(axis=1, keepdims=True)
    return shares


def _mixture(
    layout: Layout,
    sizes: Array,
    gaussians: Gaussians,
    shares: list[Array],
    alive: Array,
    sigma: float,
) -> Mixture:
    """The groups that are `alive`, smoothed if each has a covariance of its own."""
    sizes, shares = sizes[alive], [each[alive] for each in shares]
    centres, deviations, factors, unique = gaussians
    centres, deviations = centres[alive], deviations[alive]
    if centres.size and not len(unique):
        pieces = smooth(Pieces(sizes, centres, gaussians.covariances[alive], shares), sigma)
        sizes, shares = pieces.sizes, pieces.shares
        centres, deviations, factors, _ = Gaussians.of(pieces.centres, pieces.covariances)
    shares = [each.astype(np.float32) for each in shares]
    return Mixture(
        layout,
        sizes.astype(np.float32),
        centres.astype(np.float32),
        deviations.astype(np.float32),
        factors.astype(np.float16),
        unique.astype(np.float32),
        shares[: len(layout.categories)],
        shares[len(layout.categories) :],
    )
