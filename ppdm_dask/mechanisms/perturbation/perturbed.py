"""What the mechanisms that release real rows have in common."""

from abc import abstractmethod
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.arrow import coded
from ppdm_dask.attacks import Audit
from ppdm_dask.attacks.exposure import Exposure
from ppdm_dask.attacks.targets import Targets
from ppdm_dask.encoding import Encoding
from ppdm_dask.encoding.collection import Encoded
from ppdm_dask.errors import InputError
from ppdm_dask.job import Job
from ppdm_dask.keys.hashing import row_hashes
from ppdm_dask.linalg.qr import RFactor
from ppdm_dask.location import Location
from ppdm_dask.measures import Distortion
from ppdm_dask.measures.differences import RankChanges
from ppdm_dask.measures.quality import Preview
from ppdm_dask.mechanisms.description import Description, describe_columns, describe_people
from ppdm_dask.mechanisms.mechanism import Batch, Choices, Fitted, Written, roles_in_release
from ppdm_dask.mechanisms.perturbation.drift import check_drift, tally_columns
from ppdm_dask.mechanisms.perturbation.encoded import EncodedRows
from ppdm_dask.mechanisms.perturbation.rows import RealRows
from ppdm_dask.mechanisms.perturbation.transform import Measured, Released, Transform
from ppdm_dask.mechanisms.perturbation.writer import Writer
from ppdm_dask.mechanisms.recipe import Recipe
from ppdm_dask.methods.chain import Chain, fit_chain
from ppdm_dask.methods.step import Inputs
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.planning.planner import Prepared
from ppdm_dask.publish.output import Parts
from ppdm_dask.sources.blocks import block_rows
from ppdm_dask.summary import Array, merge


class Perturbed(Fitted):
    """A chain of steps, fitted to the rows or restored from the key."""

    clips: ClassVar[bool]  # Whether wild values are brought in.
    measured: Measured | None = None  # Of all rows, once they have been gone over.

    def __init__(self, real: RealRows, chain: Chain) -> None:
        batch = real.batch
        prepared, encoding = real.encoding(batch.style(chain), self.clips)
        self.real, self.job, self.rows = real, batch.job, real.population.rows
        self.roles, self.description = prepared.roles, _describe(real, prepared, encoding)
        if batch.recipe:
            check_drift(encoding, self.description.columns, self.rows)
            self.recipe, chain = batch.recipe, batch.recipe.chain()
        else:
            if not any(kind.varies for kind in encoding.columns):
                raise self.roles.nothing_to_cluster()
            inputs = Inputs(encoding.names, *encoding.units)
            fit_chain(chain, EncodedRows(real, encoding), inputs, batch.secret)
            self.recipe = Recipe.of(real.data, prepared, encoding, chain)
        self.secret = real.secret_of(
            [*encoding.sources, *self.roles.keep, *filter(None, [self.roles.pseudonym])]
        )
        kept = real.sample.rows.select(self.roles.keep)
        self.kept_bytes = sum(map(_decoded_bytes, kept.columns)) // len(real.sample.rows)
        width = len(encoding.names) + self.kept_bytes // 4  # Kept text is written out in full.
        self.transform = self._final_transform(
            Transform(encoding, chain, self.secret.derive("noise"), width)
        )
        self.columns = roles_in_release(self.roles, encoding.in_file_order(self.transform.names))

    @staticmethod
    def check(job: Job) -> None:
        for option in ("epsilon", "budget", "rows"):
            if getattr(job, option) is not None:
                raise InputError(
                    f"--{option} is for differential privacy, which only synthesize gives. "
                    "Leave it out, or start the method with synthesize."
                )

    @classmethod
    def of(cls, chain: Chain, data: Dataset, batch: Batch) -> Self:
        with_factor = not batch.recipe and chain.steps[0].needs is RFactor
        return cls(RealRows.read(data, batch, with_factor), chain)

    @staticmethod
    def choose(chain: Chain, data: Dataset, batch: Batch) -> Choices:
        real = RealRows.read(data, batch, checks_ids=False)
        prepared, encoding = real.encoding(batch.style(chain), clip=False)
        return Choices(prepared.plan, encoding, _describe(real, prepared, encoding))

    @abstractmethod
    def _final_transform(self, plain: Transform) -> Transform:
        """The transform that this mechanism applies."""

    @abstractmethod
    def _write(self, writer: Writer) -> tuple[Measured, Parts]: ...

    def preview(self) -> Preview:
        return self.real.preview(self.transform.encoding, self.released_sample())

    def distortion(self) -> Distortion:
        encoding, real = self.transform.encoding, self.real
        if (paired := self.transform.paired) is None:
            return Distortion.of_other_shape()
        original, released = real.encoded(encoding).values[:, paired], self.released_sample()
        needs_pass = self.job.exact_ranks
        if real.holds_every_row:  # Then its ranks are exact, unless other noise was written.
            needs_pass = bool(self.measured) and self.transform.chain.draws_per_row
        if needs_pass:
            ranks = self.transform.exact_ranks(real.table, self.rows)
        else:
            ranks = merge(map(RankChanges.of, original.T, released.T, strict=True))
        differences = (self.measured or self._rehearsal.measured).differences
        assert differences
        shift, scale = encoding.units
        rounding = 8 * np.finfo(float).eps * np.abs(shift / scale).max()  # Of the fitted means.
        names = np.array(encoding.names, object)[paired].tolist()
        return Distortion.of(names, differences, ranks, self.rows, rounding)

    def write(self, folder: Location) -> Written:
        table = self.real.table
        writer = Writer(
            self.transform,
            folder,
            self.secret.derive("order"),
            table.select(self.roles.keep),
            self.roles.pseudonym,
            self.recipe.pseudonyms(self.real.batch.secret),
            salt_each_row=False,
            file_rows=block_rows(table.row_bytes, self.transform.width),
        )
        self.measured, parts = self._write(writer)
        return Written(parts, self.columns)

    def _attack(self, draw: int = 0) -> Exposure:
        """The sample's release as attackers see it, with the noise of this draw."""
        real, encoding = self.real, self.transform.encoding
        block, original = real.encoded(encoding)
        kept, rng = row_hashes(real.sample.rows, self.roles.keep), real.batch.secret.rng("people")
        people = real.once(
            ("people", encoding.model_dump_json()),
            partial(Targets.of, original, kept, encoding.spans, rng),
        )

        def expected(rows: Array) -> Array:
            some = Encoded(block.take(rows), original[rows])
            return self.transform.apply(some, None).values.astype(np.float64)

        return Exposure(people, self.released_sample(draw), expected)

    @cached_property
    def _audit(self) -> Audit:
        return Audit.of(self._attack())

    @cached_property
    def _rehearsal(self) -> Released:
        return self._rehearse(0)

    def _rehearse(self, draw: int) -> Released:
        """The sample's release, with noise of its own."""
        sample = self.real.encoded(self.transform.encoding)
        return self.transform.apply(sample, self.secret.rng("rehearsal", draw))

    def released_sample(self, draw: int = 0) -> Array:
        return (self._rehearse(draw) if draw else self._rehearsal).values.astype(np.float64)


def _describe(real: RealRows, prepared: Prepared, encoding: Encoding) -> Description:
    data, population, roles = real.data, real.population, prepared.roles
    notes = dict.fromkeys(roles.keep, "as it is") | {roles.pseudonym or "": "keyed hash"}
    return Description(
        describe_people(data, prepared.plan, population.day, list(population.unmatched)),
        describe_columns(data, prepared, encoding, tally_columns(real, encoding), notes),
    )


def _decoded_bytes(column: pa.ChunkedArray) -> int:
    if not pa.types.is_dictionary(column.type):
        return int(column.nbytes)
    entries, places = coded(column)
    return int(np.append(pc.binary_length(entries), [0])[places].sum()) + 4 * len(column)
