"""The first pass over the source, after which every column's role is settled."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from ppdm_dask.columns.kinds import kind_of
from ppdm_dask.columns.profile import Profile, Profiler
from ppdm_dask.columns.roles import Roles
from ppdm_dask.columns.wild import Fence
from ppdm_dask.job import Job
from ppdm_dask.keys.hashing import person_hashes, row_hashes
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.qr import RFactor
from ppdm_dask.sources.parquet.lake import Lake
from ppdm_dask.summary import Array


def assign_roles(schema: pa.Schema, job: Job) -> Roles:
    names = ("private", "keep", "drop", "pseudonym", "person", "label")
    return Roles.assign(schema, **{name: getattr(job, name) for name in names})


@dataclass(frozen=True, repr=False)
class Survey:
    lake: Lake
    roles: Roles
    profile: Profile
    positions: Array  # Of the sampled rows in the lake.
    secret: Secret
    _tamed: dict[frozenset[tuple[str, Fence]], Profile] = field(default_factory=dict)

    @classmethod
    def take(
        cls, lake: Lake, roles: Roles, sample: int, secret: Secret, factor: bool = False
    ) -> "Survey":
        """`factor` asks for the R of QR too, which can be had now if no column needs encoding."""
        numeric = all(kind_of(lake.schema.field(name).type) != "category" for name in roles.private)
        positions = lake.sample_positions(sample, secret.rng("sample"))
        extra = RFactor if factor and numeric else None
        profiler = replace(roles.profiler(), positions=positions, extra=extra)
        profile = lake.reduce("Profiling", profiler.columns, profiler)
        roles = roles.settle(profile)
        roles.check(lake.schema)
        return cls(lake, roles, profile, positions, secret)

    @property
    def sample(self) -> pa.Table:
        return self.profile.sample

    @property
    def holds_every_row(self) -> bool:
        return len(self.positions) == self.lake.rows

    @cached_property
    def batch(self) -> Secret:
        """Differs whenever the content does, so that no two batches share their randomness."""
        released = sorted([*self.roles.private, *self.roles.passed_on])
        return self.secret.derive("batch", *(self.profile.digests[name] for name in released))

    @cached_property
    def kept(self) -> Array:
        return row_hashes(self.sample, self.roles.keep)

    @property
    def classes(self) -> Array | None:
        if self.roles.label is None:
            return None
        known = ~self.sample[self.roles.label].is_null(nan_is_null=True).to_numpy()
        labels = row_hashes(self.sample, [self.roles.label])
        codes = np.full(len(labels), -1)
        codes[known] = np.unique(labels[known], return_inverse=True)[1]
        return codes

    @cached_property
    def one_row_each(self) -> Array:
        """The positions, in the sample, of each person's first row."""
        if self.roles.person is None:
            return np.arange(len(self.sample))
        return np.sort(
            np.unique(person_hashes(self.sample[self.roles.person], 0), return_index=True)[1]
        )

    def width(self, encoded: int) -> int:
        """How wide rows get, in numbers of 4 bytes. Decoded, kept text takes its full length."""
        return encoded + self.kept_bytes // 4

    @property
    def kept_bytes(self) -> int:
        return int(self.sample.select(self.roles.keep).nbytes // len(self.sample))

    @property
    def rows_per_person(self) -> float:
        return max(map(self.profile.rows_per_value, self.roles.people), default=1.0)

    def tamed(self, fences: Mapping[str, Fence]) -> Profile:
        """The profile after clipping. It costs a pass only if there is something to clip."""
        crossed = {
            name: fence
            for name, fence in fences.items()
            if not fence.admits(*self.profile.range_of(name))
        }
        if not crossed:
            return self.profile
        which = frozenset(crossed.items())
        if which not in self._tamed:
            profiler = Profiler(self.profile.numeric, fences=crossed)
            again = self.lake.reduce("Clipping wild values", profiler.columns, profiler)
            self._tamed[which] = replace(
                self.profile, moments=again.moments, clipped=again.clipped, extra=None
            )
        return self._tamed[which]
