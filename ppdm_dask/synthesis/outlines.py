"""Roughly where each column's numbers lie, with no bounds given.

A histogram over the signed powers of two covers any column, so its bins are public. A second counts
only the people whom the first didn't show, which brings out thin tails and rare flags. A column
that fills only a bin or two, such as a date, is then looked at more and more closely.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ppdm_dask.engine.threads import in_threads
from ppdm_dask.privacy.hidden import Hidden
from ppdm_dask.privacy.wall import Cells, Wall
from ppdm_dask.summary import Array
from ppdm_dask.synthesis.denoising import BESIDE, EXPECTED, FAR_FETCHED, UNEXPECTED
from ppdm_dask.synthesis.histogram import Bins, Histogram

POWERS = 2.0 ** np.arange(-330, 331)  # To 1e99, as squares of anything larger overflow.
USUAL_SIZES = (2.0**-10, 2.0**34)  # Of nearly all real columns.
NEAR = 2.0**6  # Times the size of the others. A bin farther off is likelier to be noise.
ZOOM_BINS, MOST_ZOOMS = 64, 10
ZOOM_NOISE = 1 / 50  # Of the people, who fill only a few bins if a zoom is to help.
PRECISION = 2.0**-44  # Values that differ by less than this part of their size are the same.


@dataclass(frozen=True)
class Numbers:
    """A column of them, and what is known of it."""

    values: Hidden
    step: float  # That all its values are multiples of, or 0.
    named: Array  # Values that many people have.
    codes: Array  # Values that columns like it often have.
    earlier: Array  # Equally likely values, as the key's first batch has them.

    @cached_property
    def octaves(self) -> Bins:
        powers = POWERS[(self.step < POWERS) & (POWERS <= 2**64)] if self.step else POWERS
        spikes = np.unique(np.r_[-1.0, 0, 1, 2, self.named, self.codes])
        return Bins(np.r_[-powers[::-1], powers], spikes)

    @cached_property
    def cells(self) -> Cells:
        return self.octaves.cells(self.values)

    def without_faint(self, found: Histogram) -> Histogram:
        """Without the spikes and nulls that may be only noise."""
        needed = np.where(np.isin(found.spikes, [0, 1, *self.named]), EXPECTED, FAR_FETCHED)
        found = found.only(spikes=found.heights > needed * found.sigma)
        return found if found.nulls > UNEXPECTED * found.sigma else replace(found, nulls=0.0)

    def as_earlier(self, found: Histogram, people: float) -> Histogram | None:
        """The first batch's outline for so many people, unless what was `found` differs from it.

        In a small batch, the noise would hide most of what the first has already shown.
        """
        if not len(self.earlier):
            return None
        each, is_null = people / len(self.earlier), np.isnan(self.earlier)
        is_spike = self.earlier[:, None] == found.spikes
        counts = each * np.histogram(self.earlier[~is_null & ~is_spike.any(1)], found.edges)[0]
        heights, nulls = each * is_spike.sum(axis=0), each * is_null.sum()
        expected = np.r_[counts, heights, nulls]
        gaps = np.abs(np.r_[found.counts, found.heights, found.nulls] - expected)
        if np.any(gaps > np.where(expected, EXPECTED, FAR_FETCHED) * found.sigma):
            return None
        return replace(found, counts=counts, heights=heights, nulls=nulls).only(spikes=heights > 0)


def outline(wall: Wall, columns: Sequence[Numbers], share: float) -> list[Histogram]:
    """Each column's octaves and spikes, but for those that may be only noise."""
    answers, sigma = wall.counts("octaves", in_threads(lambda each: each.cells, columns), share)
    outlines = []
    for column, answer in zip(columns, answers, strict=True):
        found = column.octaves.filled(answer, sigma)
        if known := column.as_earlier(found, wall.people):
            outlines.append(known)
            continue
        found = column.without_faint(found)
        unseen = wall.people - found.nulls - found.heights.sum()
        # Fewer may be at spikes that were too faint, which `add_tails` looks at again.
        must_show = unseen > wall.people / 2 and _are_surely_there(unseen, found)
        nothing = np.zeros(len(found.counts), bool)
        outlines.append(found.only(_evident(found, nothing, len(found.spikes), must_show)))
    return outlines


def add_tails(
    wall: Wall, columns: Sequence[Numbers], outlines: Sequence[Histogram], share: float
) -> list[Histogram]:
    """Counts again, with less noise, the few people whom the outlines don't show."""
    asked = []
    for column, found in zip(columns, outlines, strict=True):
        own, cells = column.octaves, column.cells
        is_shown = np.r_[found.counts > 0, np.isin(own.spikes, found.spikes), found.nulls > 0]
        asked.append(cells._replace(of=cells.of.where(cells.of.look_up(~is_shown), -1)))
    answers, sigma = wall.sparse_counts("tails", asked, share)
    done = []
    for column, found, answer in zip(columns, outlines, answers, strict=True):
        own, is_shown = column.octaves, found.counts > 0
        tails = own.filled(answer, sigma).only(~is_shown, ~np.isin(own.spikes, found.spikes))
        tails = column.without_faint(tails)
        nulls = found.nulls or tails.nulls
        unseen = wall.people - found.people - tails.heights.sum() - nulls
        must_show = not found.spread and _are_surely_there(unseen, found)
        tails = tails.only(_evident(tails, is_shown, len(found.spikes), must_show) & ~is_shown)
        done.append(replace(found.patched(tails), nulls=nulls))
    return done


def _are_surely_there(unseen: float, found: Histogram) -> bool:
    """They are everyone less those at spikes, and each of those counts has its noise."""
    return unseen > FAR_FETCHED * found.sigma * max(math.sqrt(1 + len(found.spikes)), 1.5)


def _evident(found: Histogram, is_shown: Array, spikes: int, must_show: bool) -> Array:
    """The bins that have people: alone, three together, or beside others that have."""
    sizes = np.abs(found.edges[1:] + found.edges[:-1]) / 2
    is_usual = (sizes > USUAL_SIZES[0]) & (sizes < USUAL_SIZES[1])
    scores = found.counts / (found.sigma or 1e-9)
    humps = _with_neighbours(scores * is_usual) / math.sqrt(3)
    heart = sizes[is_shown] if is_shown.any() else sizes[[humps.argmax()]]
    is_near = is_usual & (sizes < NEAR * heart.max()) & (sizes > heart.min() / NEAR)
    # If several spikes hold everyone, the highest hump is only the highest noise.
    is_near &= is_shown.any() or must_show or spikes <= 2
    needed = np.where(is_near, UNEXPECTED, FAR_FETCHED + ~is_usual)
    full, is_hump = scores > needed, humps > needed
    is_hump[humps.argmax()] |= must_show and humps.max() > BESIDE and not full.any()
    full |= (_with_neighbours(is_hump & (_with_neighbours(full) == 0)) > 0) & (scores > 1)
    for _ in range(3):
        full |= (_with_neighbours(full | is_shown) > 0) & (scores > BESIDE)
    return np.asarray(full)


def _with_neighbours(values: Array) -> Array:
    return np.convolve(values, np.ones(3))[1:-1]


def zoom(
    wall: Wall, columns: Sequence[Numbers], outlines: Sequence[Histogram], share: float
) -> list[Histogram]:
    """Narrows the crowded bins for as long as they keep narrowing, for at most `share`."""
    outlines, pending = list(outlines), list(range(len(columns)))
    for _ in range(MOST_ZOOMS):
        crowds = {i: crowd for i in pending if (crowd := _crowd(outlines[i], columns[i].step))}
        if not crowds:
            break
        usual = np.median([crowd.people for crowd in crowds.values()])
        part = min((wall.noise(1, len(crowds)) / (ZOOM_NOISE * usual)) ** 2 + 1e-4, share / 3)
        share -= part
        bins = {
            i: Bins(np.linspace(*crowd.span(), ZOOM_BINS + 1), outlines[i].spikes)
            for i, crowd in crowds.items()
        }
        answers, sigma = wall.counts("zoom", [bins[i].cells(columns[i].values) for i in bins], part)
        pending = []
        for (i, crowd), answer in zip(crowds.items(), answers, strict=True):
            if finer := _narrower(bins[i].filled(answer, sigma).only(spikes=False), crowd.people):
                outlines[i] = outlines[i].only(crowd.counts == 0).patched(finer)
                pending.append(i)
    return outlines


def _crowd(found: Histogram, step: float) -> Histogram | None:
    """The one or two bins that have most of the people who aren't at a spike, if there are such."""
    if not found.spread:
        return None
    found = found.only(spikes=False)
    low, high = found.quantiles([0.1, 0.9])
    is_inside = (found.edges[1:] > low) & (found.edges[:-1] < high)
    crowd = found.only(is_inside)
    low, high = crowd.span()
    has_room = high - low > max(ZOOM_BINS * step, PRECISION * max(-low, high))
    return crowd if has_room and is_inside.sum() <= 2 else None


def _narrower(found: Histogram, people: float) -> Histogram | None:
    """The finest bins that show most of the `people`, if they leave half of the room empty."""
    while len(found.counts) >= 8:
        full = found.only(found.counts > UNEXPECTED * found.sigma)
        if full.people > 0.8 * people:
            return full if np.ptp(full.span()) <= np.ptp(found.edges) / 2 else None
        counts, sigma = found.counts[::2] + found.counts[1::2], found.sigma * math.sqrt(2)
        found = replace(found, edges=found.edges[::2], counts=counts, sigma=sigma)
    return None
