"""From encoded people to a noisy mixture: find groups, then describe each."""

import math
from collections.abc import Sequence

import numpy as np

from ppdm_dask.errors import PpdmError
from ppdm_dask.linalg.geometry import nearest, squared_norms
from ppdm_dask.privacy import groups as G
from ppdm_dask.privacy.accountant import Accountant, total_epsilon
from ppdm_dask.privacy.groups import Groups, by_group, find_axes, find_groups, locate
from ppdm_dask.privacy.layout import Layout
from ppdm_dask.privacy.mixture import Mixture
from ppdm_dask.privacy.queries import noisy_counts, noisy_products, noisy_sums, onto_simplex
from ppdm_dask.summary import Array

MOST_GROUPS = 64
LARGEST = 2.0**40  # Encoded values are clipped here, so that their squares fit in float32.
MOST_FULL = 32  # Up to this many numbers, each group has a covariance of its own.
RANK = 24
GROUPING = 0.5
JITTER = 0.7


class TooFewPeople(PpdmError):
    """The noise would drown the table. `needed_epsilon` is infinite if no epsilon would do."""

    exit_status = 3

    def __init__(self, needed_epsilon: float) -> None:
        super().__init__(needed_epsilon)
        self.needed_epsilon = needed_epsilon

    def __str__(self) -> str:
        return "There are too few people for this epsilon."


def epsilon_needed(people: float, columns: int, delta: float) -> float:
    """The least epsilon at which `people`, a noisy count, show through the noise.

    `columns` counts a category once. The noise in each column's mean is then under a tenth of
    its deviation, if the whole budget goes to the means.
    """
    if people < 1:
        return math.inf
    return total_epsilon([max(columns, 4) * (10 / people) ** 2], delta)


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
    each kept column's codes, and how many codes there are. No group is noisily under `fewest`.

    >>> from ppdm_dask.privacy.accountant import Secret
    >>> points = np.random.default_rng(0).normal(size=(5_000, 3))
    >>> mixture = fit_mixture(points, Layout(3), 5_000, Accountant(Budget(1, 1e-6), Secret()))
    >>> mixture.draw(b"seed", chunk=0, rows=10).values.shape
    (10, 3)
    """
    needed = epsilon_needed(
        people, len(layout.numbers) + len(layout.categories), accountant.budget.delta
    )
    if people < fewest or needed > accountant.budget.epsilon:
        raise TooFewPeople(needed if people >= fewest else math.inf)
    points = np.ascontiguousarray(points, np.float32).clip(-LARGEST, LARGEST)
    points[np.isnan(points)] = 0
    most = min(most_groups or MOST_GROUPS, 2**14)

    centre, radius = locate(points, people, accountant)
    offsets = (points - centre) / np.float32(radius)
    share = accountant.remaining
    axes, variances = find_axes(offsets, people, accountant, G.AXES * share)
    projected = offsets @ axes
    groups = find_groups(projected, variances, people, most, fewest, accountant, GROUPING * share)
    groups = groups[np.argsort(-groups.sizes)[:most]]
    labels = _jittered(projected, groups, accountant)
    starts = centre + radius * groups.centres @ axes.T
    return _describe(
        points,
        labels,
        starts,
        radius * groups.radii,
        radius,
        layout,
        kept,
        people,
        fewest,
        accountant,
    )


def _jittered(points: Array, groups: Groups, accountant: Accountant) -> Array:
    """Each person's group, with soft borders, so that the groups add up to a smooth density."""
    centres = groups.centres.astype(np.float32)
    labels = nearest(points, centres)
    rows, width = points.shape
    steps = accountant.uniform("jitter", rows * width).astype(np.float32).reshape(rows, width) - 0.5
    steps *= (JITTER * groups.radii * math.sqrt(12 / width)).astype(np.float32)[labels, None]
    return nearest(points + steps, centres)


def _describe(
    points: Array,
    labels: Array,
    starts: Array,
    radii: Array,
    radius: float,
    layout: Layout,
    kept: Sequence[tuple[Array, int]],
    people: float,
    fewest: float,
    accountant: Accountant,
) -> Mixture:
    count, numbers = len(starts), layout.numbers
    coded = [
        (
            nearest(points[:, s.columns], s.points.T, 1e-4 * np.arange(s.points.shape[1])),
            s.points.shape[1],
        )
        for s in layout.categories
    ] + list(kept)
    share = accountant.remaining
    [sizes], sigma = noisy_counts(
        "sizes", [labels], [count], accountant, (0.08 if coded or len(numbers) else 1) * share
    )
    alive = sizes >= max(fewest, 2 * sigma)
    if not alive.any():
        alive[sizes.argmax()] = True
        sizes[alive] = people
    sizes = np.maximum(sizes, max(sigma, 1))

    shares = []
    if coded:
        part = accountant.remaining * len(coded) / (len(coded) + 2 * len(numbers))
        cells = [labels * values + codes for codes, values in coded]
        tables, sigma = noisy_counts(
            "shares", cells, [count * values for _, values in coded], accountant, part
        )
        shares = [_shares(table.reshape(count, -1)[alive], sizes[alive], sigma) for table in tables]
    centres, deviations, factors, unique = _gaussians(
        points[:, numbers], labels, starts[:, numbers], radii, sizes, accountant
    )
    return Mixture(
        layout,
        sizes[alive].astype(np.float32),
        centres[alive].astype(np.float32),
        deviations[alive].astype(np.float32),
        (factors if len(unique) else factors[alive]).astype(np.float16),
        unique.astype(np.float32),
        shares[: len(layout.categories)],
        shares[len(layout.categories) :],
    )


def _shares(counts: Array, sizes: Array, sigma: float) -> Array:
    """Each group's shares, shrunk toward everyone's by as much as the differences are noise."""
    overall = onto_simplex(counts.sum(axis=0) / sizes.sum())
    gaps = counts / sizes[:, None] - overall
    noise = (sigma / sizes[:, None]) ** 2
    signal = np.maximum(np.average(gaps**2 - noise, axis=0, weights=sizes**2), 0)
    signal = np.maximum(signal, gaps**2 - 6 * noise)
    return onto_simplex(overall + gaps * signal / (signal + noise)).astype(np.float32)


def _gaussians(
    points: Array, labels: Array, starts: Array, radii: Array, sizes: Array, accountant: Accountant
) -> tuple[Array, Array, Array, Array]:
    count, width = starts.shape
    if not width:
        return starts, starts, np.empty((count, 0, 0)), np.empty(0)
    share = accountant.remaining
    members = by_group(points, labels, count)
    offsets = [rows - start for rows, start in zip(members, starts.astype(np.float32), strict=True)]

    # The groups' radii were measured along other axes, and before the borders were softened.
    logs = [
        np.sqrt(squared_norms(rows))[:, None] / (1.5 * r) - 1
        for rows, r in zip(offsets, radii.tolist(), strict=True)
    ]
    excess, sigma = noisy_sums("radii", logs, accountant, 0.06 * share)
    radii = radii * np.maximum(
        1.5 * (1 + excess[:, 0] / sizes), np.minimum(3 * sigma / sizes, 1)
    ).clip(0.05, 3)
    plenty = sizes / accountant.deviation(math.sqrt(width), share)
    clips = radii * np.interp(np.log10(plenty), [0.7, 2.5], [1.3, 1.5 + 2 / math.sqrt(width)])

    scaled = [rows / clip for rows, clip in zip(offsets, clips.tolist(), strict=True)]
    sums, sigma = noisy_sums("centres", scaled, accountant, 0.5 * share)
    steps, noise = sums / sizes[:, None], (sigma / sizes[:, None]) ** 2
    signal = np.maximum(
        np.average(steps**2 - noise, weights=np.broadcast_to(sizes[:, None] ** 2, steps.shape)),
        noise.min() / 2,
    )
    signal = np.maximum(signal, (steps**2 - 1.5 * noise).mean(axis=1, keepdims=True))
    steps *= signal / (signal + noise)
    centres = starts + steps * clips[:, None]
    scaled = [rows - step for rows, step in zip(scaled, steps.astype(np.float32), strict=True)]

    [pooled], sigma = noisy_products(
        "pooled covariance", [np.concatenate(scaled)], accountant, 0.14 * share
    )
    pooled = _positive(pooled / sizes.sum(), sigma / sizes.sum())
    if width > MOST_FULL:
        squares = [rows**2 * math.sqrt(width / 6) for rows in scaled]
        sums, sigma = noisy_sums("variances by group", squares, accountant, accountant.remaining)
        weights = sizes * math.sqrt(width / 6)
        variances = _shrunk(sums / weights[:, None], pooled.diagonal(), sigma / weights)
        spreads = np.sqrt(pooled.diagonal())
        values, vectors = np.linalg.eigh(pooled / np.outer(spreads, spreads))
        factor = (
            vectors[:, -RANK:] * np.sqrt(np.maximum(values[-RANK:] - values[:-RANK].mean(), 0))
        ).T
        unique = np.sqrt(np.maximum(1 - squared_norms(factor.T), 0))
        return centres, np.sqrt(np.maximum(variances, 0)) * clips[:, None], factor[None], unique
    products, sigma = noisy_products("covariances", scaled, accountant, accountant.remaining)
    covariances = _shrunk(
        (products / sizes[:, None, None]).reshape(count, -1), pooled.ravel(), sigma / sizes
    )
    values, vectors = np.linalg.eigh(covariances.reshape(count, width, width))
    factors = (vectors * np.sqrt(np.maximum(values, 1e-12))[:, None]).mT
    deviations = np.linalg.norm(factors, axis=1)
    return centres, deviations * clips[:, None], factors / deviations[:, None], np.empty(0)


def _positive(covariance: Array, sigma: float) -> Array:
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray((vectors * np.maximum(values, sigma / 2)) @ vectors.T)


def _shrunk(rows: Array, target: Array, sigmas: Array) -> Array:
    """James and Stein's estimate of each row, whose elements have noise of that row's sigma."""
    gaps = rows - target
    kept = np.maximum(1 - sigmas**2 / np.mean(gaps**2, axis=1), 0)
    return np.asarray(target + gaps * kept[:, None])
