"""A noisy histogram of one column of numbers."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ppdm_dask.privacy.hidden import Hidden
from ppdm_dask.privacy.wall import Cells
from ppdm_dask.summary import Array


class Bins(NamedTuple):
    """Bin i is from `edges[i]` up to `edges[i + 1]`. A spike is a value with a cell to itself."""

    edges: Array
    spikes: Array  # In order.

    def cells(self, numbers: Hidden) -> Cells:
        """The bins, then the spikes, and then null. A number beyond the edges has no cell."""
        bins, size = len(self.edges) - 1, len(self.edges) + len(self.spikes)
        starts = np.unique(np.r_[self.edges, self.spikes, np.nextafter(self.spikes, np.inf)])
        places = self.edges.searchsorted(starts, side="right") - 1
        places[places == bins] = -1
        places[starts.searchsorted(self.spikes)] = bins + np.arange(len(self.spikes))
        cells = np.r_[-1, places, size - 1].astype(np.int16)
        return Cells(numbers.bin(np.r_[starts, np.inf]).look_up(cells), size)

    def filled(self, answer: Array, sigma: float) -> Histogram:
        counts, heights, [nulls] = np.split(answer, [len(self.edges) - 1, -1])
        return Histogram(self.edges, counts, self.spikes, heights, float(nulls), sigma)


@dataclass(frozen=True)
class Histogram:
    edges: Array
    counts: Array
    spikes: Array
    heights: Array  # The people at each spike.
    nulls: float
    sigma: float  # Of the noise in each of those.

    @property
    def spread(self) -> float:
        """The people in bins."""
        return float(np.maximum(self.counts, 0).sum())

    @property
    def people(self) -> float:
        """Who have a number."""
        return self.spread + float(self.heights.sum())

    @property
    def is_spiky(self) -> bool:
        """Whether most people have one of a few values, and no smooth shape describes them."""
        return bool(self.heights.sum() > self.spread)

    def only(self, bins: Array | bool = True, spikes: Array | bool = True) -> Histogram:
        spikes = np.broadcast_to(spikes, self.spikes.shape)
        counts = np.where(bins, self.counts, 0)
        return replace(
            self, counts=counts, spikes=self.spikes[spikes], heights=self.heights[spikes]
        )

    def steps(self) -> tuple[Array, Array]:
        """The distribution function's corners: values, and the part of all people below each."""
        full = self.counts > 0
        corners = np.unique(np.r_[self.edges[:-1][full], self.edges[1:][full], self.spikes])
        in_bins = np.interp(corners, self.edges, np.r_[0, (self.counts * full).cumsum()])
        heights = np.zeros(len(corners))
        heights[corners.searchsorted(self.spikes)] = self.heights
        after = in_bins + heights.cumsum()
        below = np.column_stack([after - heights, after]).ravel() / after[-1]
        needed = np.column_stack([heights > 0, np.ones(len(corners), bool)]).ravel()
        return corners.repeat(2)[needed], np.maximum.accumulate(below[needed])

    def quantiles(self, shares: Array | list[float]) -> Array:
        values, below = self.steps()
        return np.asarray(np.interp(shares, below, values))

    def span(self) -> tuple[float, float]:
        values, _ = self.steps()
        return float(values[0]), float(values[-1])

    def within(self, edges: Array) -> Array:
        """The people of the bins between these other edges, if each bin is filled evenly."""
        return np.diff(np.interp(edges, self.edges, np.r_[0, self.counts.cumsum()]))

    def patched(self, other: Histogram) -> Histogram:
        """With the bins and spikes of `other` added to its own."""
        edges, spikes = np.union1d(self.edges, other.edges), np.r_[self.spikes, other.spikes]
        order, counts = spikes.argsort(), self.within(edges) + other.within(edges)
        heights = np.r_[self.heights, other.heights][order]
        return replace(self, edges=edges, counts=counts, spikes=spikes[order], heights=heights)


def is_among(numbers: Hidden, values: Array) -> Hidden:
    """`values` are in order."""
    return numbers == numbers.bin(values).look_up(np.r_[np.nan, values])
