"""Noisy groups of similar people: Lloyd's rounds on noisy sums, splitting the loosest groups."""

import math
from dataclasses import dataclass

import numpy as np

from ppdm_dask.linalg.geometry import nearest, squared_norms
from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.privacy.queries import noisy_counts, noisy_products, noisy_sums
from ppdm_dask.summary import Array

MOST_AXES = 24
FAR = 2.2  # Radii. People farther than this from their centre may found a group of their own.
FAR_CLIP = 6.0
AFFORD = 2.5
CLIP = 1.0
AXES = 0.15


@dataclass(frozen=True)
class Groups:
    centres: Array
    radii: Array  # The usual distance of a group's people from its centre.
    sizes: Array

    def __getitem__(self, which: Array) -> "Groups":
        return Groups(self.centres[which], self.radii[which], self.sizes[which])

    def __add__(self, other: "Groups") -> "Groups":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Groups(*map(np.concatenate, pairs))


def by_group(rows: Array, labels: Array, count: int) -> list[Array]:
    """The rows of each of `count` groups."""
    order = labels.astype(np.uint16).argsort(kind="stable")
    return np.split(rows.take(order, axis=0), np.bincount(labels, minlength=count).cumsum()[:-1])


def locate(points: Array, people: float, accountant: Accountant) -> tuple[Array, float]:
    """A centre for everyone, and their usual distance from it, however far they have drifted."""
    centre = np.zeros(points.shape[1], np.float32)
    needed = (accountant.deviation(1, 1) * 12 / people) ** 2
    radii = 2.0 ** np.arange(-20, 41)
    for _ in range(8):
        share = min(max(needed, 0.004), accountant.remaining / 12)
        offsets = points - centre
        rings = radii[:-1].searchsorted(np.sqrt(squared_norms(offsets)))
        [counts], sigma = noisy_counts("distances", [rings], [len(radii)], accountant, share)
        likely = counts - sigma * np.minimum(np.abs(np.log2(radii / 4)) / 3, 2)
        peak = np.convolve(likely, [0.7, 1, 0.7], "same").argmax()
        near = np.abs(np.arange(len(radii)) - peak) <= 1
        counts = np.where((counts > 4 * sigma) | near, np.maximum(counts, 1), 0)
        radius = 0.72 * 2 ** float(counts @ np.log2(radii) / counts.sum())
        [total], sigma = noisy_sums(
            "centre", [offsets / np.float32(1.5 * radius)], accountant, share
        )
        step, noise = total * 1.5 / people, len(total) * (sigma * 1.5 / people) ** 2
        moved = max(step @ step - noise, 0)
        centre = centre + (radius * step * moved / (moved + noise)).astype(np.float32)
        if moved < 0.3 + noise:
            break
    return centre, radius


def find_axes(
    offsets: Array, people: float, accountant: Accountant, share: float
) -> tuple[Array, Array]:
    """The principal axes of rows whose usual length is 1, and the variance along each."""
    [products], sigma = noisy_products("axes", [offsets / np.float32(1.3)], accountant, share)
    variances, axes = np.linalg.eigh(products)
    variances = np.maximum(variances, sigma * math.sqrt(len(axes)) / 2)[::-1][:MOST_AXES]
    return axes[:, ::-1][:, :MOST_AXES].astype(np.float32), variances * 1.3**2 / people


def find_groups(
    points: Array,
    variances: Array,
    people: float,
    most: int,
    fewest: float,
    accountant: Accountant,
    share: float,
) -> Groups:
    """At most `most` groups of centred `points`, which have `variances` along their columns."""
    rng = accountant.rng("splits")
    width = points.shape[1]
    spread = variances / variances.sum()
    dimensions = 1 / (spread @ spread)
    affordable = people / (AFFORD * accountant.deviation(math.sqrt(dimensions), share / 5))
    rounds = int(np.clip(math.log2(max(min(affordable, most), 1)) + 2, 2, 10))
    share /= rounds
    smallest = max(AFFORD * accountant.deviation(math.sqrt(dimensions), share), 2 * fewest)
    groups = Groups(np.zeros((1, width)), np.sqrt([variances.sum()]), np.array([people]))
    for left in reversed(range(rounds)):
        if left:
            groups = _split(groups, spread, most, smallest, rng)
        groups = _move(points, groups, spread, most, fewest, accountant, share)
    return groups


def _split(
    groups: Groups, spread: Array, most: int, smallest: float, rng: np.random.Generator
) -> Groups:
    costs = groups.sizes * groups.radii**2
    able = np.flatnonzero(groups.sizes > 2 * smallest)
    able = able[costs[able] > costs[able].max(initial=0) / 8]
    chosen = able[np.argsort(-costs[able])][: max(most - len(costs), 0)]
    directions = rng.standard_normal((len(chosen), len(spread))) * spread
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    parents = groups[chosen]
    steps = directions * (0.5 * parents.radii * np.sqrt(directions**2 @ spread))[:, None]
    left, right = (
        Groups(parents.centres + s, parents.radii, parents.sizes / 2) for s in (steps, -steps)
    )
    return groups[np.setdiff1d(np.arange(len(costs)), chosen)] + left + right


def _move(
    points: Array,
    groups: Groups,
    spread: Array,
    most: int,
    fewest: float,
    accountant: Accountant,
    share: float,
) -> Groups:
    """One of Lloyd's rounds. Each group's far people are a cell of their own, with a wider clip."""
    count = len(groups.sizes)
    centres = groups.centres.astype(np.float32)
    labels = nearest(points, centres)
    offsets = points - centres.take(labels, axis=0)
    distances = np.sqrt(squared_norms(offsets))
    cells = labels + count * (distances > FAR * groups.radii[labels])
    clips = np.r_[CLIP * groups.radii, FAR_CLIP * groups.radii]
    scales = (1 / clips).astype(np.float32)[cells]
    offsets *= scales[:, None]

    [sizes], sigma = noisy_counts("group sizes", [cells], [2 * count], accountant, 0.12 * share)
    sums, noise = noisy_sums(
        "group sums", by_group(offsets, cells, 2 * count), accountant, 0.8 * share
    )
    lengths = by_group((distances * scales - 1)[:, None], cells, 2 * count)
    excess, wobble = noisy_sums("group radii", lengths, accountant, 0.08 * share)

    divisors = np.maximum(sizes, 2 * sigma)
    steps = sums / divisors[:, None]
    signal = 0.25 * spread
    steps *= signal / (signal + (noise / divisors[:, None]) ** 2)
    usual = 1 + excess[:, 0] / (divisors + 3 * wobble)
    radii = clips * np.sqrt(
        np.maximum(usual**2 - squared_norms(steps), 0.1 * usual**2).clip(0.02, 4)
    )
    moved = Groups(np.r_[centres, centres] + steps * clips[:, None], np.maximum(radii, 1e-4), sizes)
    alive = sizes > np.repeat([max(1.5 * sigma, fewest), max(4 * sigma, fewest)], count)
    alive[sizes.argmax()] = True
    alive[count:] &= np.cumsum(alive[count:]) <= most - alive[:count].sum() + most // 4
    return moved[alive]
