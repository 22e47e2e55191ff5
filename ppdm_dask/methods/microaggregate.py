"""Microaggregation that aims to keep clusters, and not just values."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from ppdm_dask.errors import InputError
from ppdm_dask.linalg.geometry import frame_of, group_means, in_frame, nearest, some_rows
from ppdm_dask.linalg.kmeans import kmeans
from ppdm_dask.methods.cells import MOST_GROUPS
from ppdm_dask.methods.grouping import balance, cut
from ppdm_dask.methods.step import Inputs, Step
from ppdm_dask.settings import Numeric
from ppdm_dask.summary import Array

GUIDE_CLUSTERS = (2, 3, 4, 5, 6, 8, 10)
GUIDE_ROWS = 6_000
GUIDE_WIDTH = 10
GUIDE_STARTS = 4


@dataclass(eq=False)
class Microaggregate(Step):
    """Each row becomes the centre of one of at most `groups` groups of at least `size` rows.

    A group that straddles two clusters drags some of its rows into the wrong one. So rows are
    first clustered at several sizes, and each row's cluster centres are appended to it as guides.
    In that space a row joins the nearest site. An offset is added to each site's squared distance
    (a power diagram), and the offsets are chosen to keep every group full.
    """

    size: Annotated[int, Field(ge=2), Numeric] = 20
    groups: Annotated[int, Field(ge=2, le=MOST_GROUPS), Numeric] = 256

    needs = "sample"

    def learn(self, summary: Array, inputs: Inputs, rng: np.random.Generator) -> None:
        if len(summary) < 2 * self.size:
            raise InputError(
                f"microaggregate needs {2 * self.size} rows for two groups of {self.size}, but has "
                f"{len(summary)} sample(s) to fit on. Bring more rows, or raise --sample."
            )
        origin, unit = frame_of(summary)
        self.origin_, self.unit_ = origin, np.array(unit)
        self._learn_guides(self._scaled(summary[some_rows(len(summary), GUIDE_ROWS, rng)]), rng)
        guided = self._guided(summary)
        self.sites_, self.offsets_ = balance(guided, cut(guided, self.size, self.groups), self.size)
        self.centres_ = group_means(summary, self.assign(summary), len(self.sites_))

    def assign(self, block: Array) -> Array:
        """Each row's group."""
        return nearest(self._guided(block), self.sites_, self.offsets_)

    def apply(self, block: Array, rng: np.random.Generator | None) -> Array:
        return self.centres_.T.take(self.assign(block), axis=1).T

    def _learn_guides(self, points: Array, rng: np.random.Generator) -> None:
        clusterings = [kmeans(points, count, rng, GUIDE_STARTS) for count in GUIDE_CLUSTERS]
        self.guides_ = np.vstack(clusterings)
        self.guide_ends_ = np.cumsum([len(centres) for centres in clusterings])
        # The appended centres span few directions, so their principal axes are enough.
        family = np.searchsorted(self.guide_ends_, np.arange(len(self.guides_)), side="right")
        inner = self.guides_ @ self.guides_.T * (family[:, None] == family)
        lengths, axes = np.linalg.eigh(inner)
        appended = axes * np.sqrt(np.maximum(lengths, 0))
        rows = self._memberships(points).T @ appended
        principal = np.linalg.eigh(rows.T @ rows)[1][:, -GUIDE_WIDTH:]
        self.guide_points_ = appended @ principal

    def _memberships(self, points: Array) -> Array:
        """1 where a point (column) belongs to a guide cluster (row)."""
        guides = self.guides_.astype(np.float32)
        closeness = guides @ points.T
        closeness -= (guides**2).sum(axis=1, keepdims=True) / 2
        for family in np.split(closeness, self.guide_ends_[:-1]):
            family[:] = family == family.max(axis=0)
        return closeness

    def _scaled(self, block: Array) -> Array:
        return in_frame(block, self.origin_, float(self.unit_))

    def _guided(self, block: Array) -> Array:
        points = self._scaled(block)
        appended = self.guide_points_.T.astype(np.float32) @ self._memberships(points)
        return np.vstack([points.T, appended]).T
