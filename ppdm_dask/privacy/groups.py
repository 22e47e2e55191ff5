"""Noisy groups of similar people: Lloyd's rounds on noisy sums, splitting the loosest groups.

A person's group depends only on their own row and on earlier noisy answers. So one person changes
one group's sums, and a round costs the same however many groups there are.
"""

import math
from dataclasses import dataclass

import numpy as np

from ppdm_dask.linalg.geometry import nearest, squared_distances, squared_norms
from ppdm_dask.linalg.kmeans import kmeans
from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.privacy.queries import assign, noisy_counts, noisy_sums, onto_simplex
from ppdm_dask.summary import Array

FAR = 2.2  # Radii. People farther than this from their centre may found a group of their own.
FAR_CLIP = 6.0  # Radii. The others' offsets are clipped to one radius.
AFFORD = 2.5  # A group's radius must be this many times the noise in its centre.
MOST_SEEDED = 4  # Up to this many columns, a histogram is the cheapest way to start.
MOST_SITES = 256
OCTAVES = 8  # Of distance, in which to look for distant segments.


@dataclass(frozen=True)
class Groups:
    centres: Array
    radii: Array  # The usual distance of a group's people from its centre.
    sizes: Array

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, which: Array) -> "Groups":
        return Groups(self.centres[which], self.radii[which], self.sizes[which])

    def __add__(self, other: "Groups") -> "Groups":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Groups(*map(np.concatenate, pairs))

    def thinned(self, most: int) -> "Groups":
        """Without the groups whose people would lose least by going to the next."""
        groups = self
        while len(groups) > most:
            gaps = np.sort(squared_distances(groups.centres, groups.centres))[:, 1]
            groups = groups[np.arange(len(groups)) != np.argmin(groups.sizes * gaps)]
        return groups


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
    rng = accountant.rng("groups")
    spread = variances / variances.sum()
    groups = Groups(np.zeros((1, len(spread))), np.sqrt([variances.sum()]), np.array([people]))
    # A centre's noise counts only along the axes in which people differ.
    smallest = AFFORD * accountant.deviation(1 / math.sqrt(spread @ spread), share)
    affordable = min(max(people / (2.2 * smallest), 1), most)
    if len(spread) <= MOST_SEEDED and affordable > 4:
        count = int(min(affordable / 2, most * 2 / 3))
        groups = _seed(points, variances, people, count, accountant, rng, 0.3 * share)
        share *= 0.7
    rounds = int(math.log2(affordable / len(groups)) + 2)
    smallest = max(smallest * math.sqrt(rounds), 2 * fewest)
    for done in range(rounds):
        if done < rounds - 1 and (len(groups) == 1 or done):
            groups = _split(groups, spread, most, smallest, rng)
        groups = _move(points, groups, spread, fewest, accountant, share / rounds)
    return groups.thinned(most)


def _seed(
    points: Array,
    variances: Array,
    people: float,
    count: int,
    accountant: Accountant,
    rng: np.random.Generator,
    share: float,
) -> Groups:
    """First groups: each person votes for the nearest of many sites, and we cluster the votes."""
    many = int(np.clip(people / (2.5 * accountant.deviation(1, share)), 4, MOST_SITES))
    cloud = rng.standard_normal((8 * many, len(variances))) * np.sqrt(variances)
    sites = kmeans(cloud, many, rng, starts=1)
    [counts], _ = noisy_counts("sites", [assign(points, sites)], [len(sites)], accountant, share)
    votes = np.repeat(sites, np.rint(onto_simplex(counts / people) * len(cloud)).astype(int), 0)
    centres = kmeans(votes, count, rng, starts=3)
    sizes = np.bincount(nearest(votes, centres), minlength=len(centres)) * people / len(votes)
    within = sum(
        squared_distances(*pair).min(axis=1).mean() for pair in [(votes, centres), (cloud, sites)]
    )
    return Groups(centres, np.full(len(centres), math.sqrt(within)), sizes)


def _split(
    groups: Groups, spread: Array, most: int, smallest: float, rng: np.random.Generator
) -> Groups:
    """Halve the groups with the most scatter, across directions in which people tend to differ."""
    costs = groups.sizes * groups.radii**2
    able = np.flatnonzero(groups.sizes > 2 * smallest)
    able = able[costs[able] > costs[able].max(initial=0) / 8]
    chosen = able[np.argsort(-costs[able])][: max(most - len(groups), 0)]
    parents = groups[chosen]
    directions = rng.standard_normal(parents.centres.shape) * spread
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    steps = directions * (0.7 * parents.radii * np.sqrt(directions**2 @ spread))[:, None]
    groups = groups[np.setdiff1d(np.arange(len(groups)), chosen)]
    for step in (steps, -steps):
        groups += Groups(parents.centres + step, parents.radii, parents.sizes / 2)
    return groups


def _move(
    points: Array,
    groups: Groups,
    spread: Array,
    fewest: float,
    accountant: Accountant,
    share: float,
) -> Groups:
    """One of Lloyd's rounds. Each group's far people are a cell of their own, with a wider clip."""
    centres, count = groups.centres.astype(np.float32), 2 * len(groups)
    labels = assign(points, centres)
    offsets = points - centres.take(labels, axis=0)
    distances = np.sqrt(squared_norms(offsets))
    cells = labels + len(groups) * (distances > FAR * groups.radii[labels])
    clips = np.r_[groups.radii, FAR_CLIP * groups.radii]
    scales = (1 / clips).astype(np.float32)[cells]
    offsets *= scales[:, None]

    counting = 0.45 * math.sqrt(spread @ spread)  # Sums need more of it the more axes there are.
    [sizes], sigma = noisy_counts("group sizes", [cells], [count], accountant, counting * share)
    sums, noise = noisy_sums(
        "group sums", offsets, accountant, (0.94 - counting) * share, cells, count
    )
    divisors = np.maximum(sizes, 2 * sigma)
    lengths = mean_lengths(
        "group radii", distances * scales, cells, divisors, accountant, 0.06 * share
    )

    # The variance that a true step is expected to have along each axis. Far people may be anywhere.
    flat = np.full_like(spread, 1 / len(spread))
    signal = np.repeat([0.3 * spread + 0.1 * flat, flat], len(groups), axis=0)
    steps = sums / divisors[:, None] * signal / (signal + (noise / divisors[:, None]) ** 2)
    radii = clips * np.sqrt(np.maximum(lengths**2 - squared_norms(steps), lengths**2 / 10))
    radii[len(groups) :] = (clips * np.linalg.norm(steps, axis=1) / 2)[len(groups) :]
    moved = Groups(np.r_[centres, centres] + steps * clips[:, None], radii, sizes)
    alive = sizes > max(1.3 * sigma, fewest)
    # Far people who lie all around a group are only its tails.
    apart = squared_norms(steps) > (0.7 * FAR / FAR_CLIP) ** 2
    alive[len(groups) :] &= (apart & (sizes > 4 * sigma))[len(groups) :]
    alive[sizes[: len(groups)].argmax()] = True
    return _tightened(moved[alive])


def _tightened(groups: Groups) -> Groups:
    """Noisy radii, held to what the room between the centres allows."""
    radii = groups.radii
    if len(groups) > 3:
        second = np.sort(squared_distances(groups.centres, groups.centres))[:, 2]
        radii = np.minimum(radii, 0.4 * np.sqrt(second * groups.centres.shape[1]))
    return Groups(groups.centres, np.maximum(radii, 1e-4), groups.sizes)


def mean_lengths(
    name: str, lengths: Array, labels: Array, sizes: Array, accountant: Accountant, share: float
) -> Array:
    """Each group's noisy mean of lengths that were expected to be 1, and count as 2 at most."""
    excess, sigma = noisy_sums(name, lengths[:, None] - 1, accountant, share, labels, len(sizes))
    return np.asarray(1 + excess[:, 0] * sizes / (sizes**2 + (3 * sigma) ** 2)).clip(0.15, 2)


def add_distant(
    points: Array, labels: Array, groups: Groups, most: int, accountant: Accountant, share: float
) -> tuple[Array, Groups]:
    """New labels and groups, with one for each small segment that lies far out along one column.

    Such a segment is too small to pull a noisy centre toward it. But a count shows it, and the
    cell that was counted (a column, a side and an octave of distance) says where it is.
    """
    width = points.shape[1]
    offsets = points - groups.centres.astype(np.float32).take(labels, axis=0)
    far = np.flatnonzero(squared_norms(offsets) > np.maximum(FAR * groups.radii, 1)[labels] ** 2)
    columns = np.abs(offsets[far]).argmax(axis=1)
    values = points[far, columns]
    edges = 2.0 ** np.arange(OCTAVES) * math.sqrt(0.5)
    places = np.r_[-edges[::-1], 0, edges] * math.sqrt(2)  # The middle one is for the near.
    cells = np.full(len(points), OCTAVES)
    octaves = edges.searchsorted(np.abs(values)) * np.sign(values).astype(int)
    cells[far] = columns * len(places) + OCTAVES + octaves
    [counts], sigma = noisy_counts("distant", [cells], [width * len(places)], accountant, share)

    counts[OCTAVES :: len(places)] = 0
    found = np.argsort(-counts)[:most]
    found = found[counts[found] > (math.sqrt(2 * math.log(len(counts))) + 1.2) * sigma]
    centres = np.zeros((len(found), width))
    centres[np.arange(len(found)), found // len(places)] = places[found % len(places)]
    distant = Groups(centres, np.sqrt(1 + squared_norms(centres) / 10), counts[found])
    numbers = np.full(len(counts), -1)
    numbers[found] = len(groups) + np.arange(len(found))
    return np.where(numbers[cells] < 0, labels, numbers[cells]), groups + distant
