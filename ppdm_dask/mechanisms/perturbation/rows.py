"""The real rows that a release is made from: prepared as for synthesis, but with exact answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ppdm_dask.columns import names
from ppdm_dask.columns.kinds import Kind, Number, Style
from ppdm_dask.columns.kinds.category import MOST_NAMED
from ppdm_dask.columns.pins import kind_by_type
from ppdm_dask.columns.profile import Profile, Profiler
from ppdm_dask.columns.strays import Bounds
from ppdm_dask.encoding import Encoding, fit_encoding
from ppdm_dask.encoding.collection import Encoded
from ppdm_dask.keys.secret import Secret
from ppdm_dask.measures.quality import Preview, classes_of
from ppdm_dask.mechanisms.mechanism import Batch, without_empty
from ppdm_dask.mechanisms.recipe import Recipe
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.person import Person
from ppdm_dask.people.population import Population
from ppdm_dask.people.sample import Sample
from ppdm_dask.planning.doubts import check_ids
from ppdm_dask.planning.kinds import refuse_unparsed
from ppdm_dask.planning.planner import Prepared, prepare
from ppdm_dask.privacy.curator import Curator
from ppdm_dask.privacy.owner import raw_sample
from ppdm_dask.sources import Block, Table
from ppdm_dask.summary import Array


@dataclass(frozen=True, repr=False)
class RealRows:
    data: Dataset
    batch: Batch
    prepared: Prepared  # Only a key's kinds are fitted.
    population: Population
    profile: Profile  # Of all rows.
    sample: Sample  # Every row if they are few, and otherwise one for each sampled person.
    _cache: dict[Any, Any] = field(default_factory=dict)

    @classmethod
    def read(
        cls, data: Dataset, batch: Batch, with_factor: bool = False, checks_ids: bool = True
    ) -> RealRows:
        """One pass samples people and profiles all rows, with the R factor if it is asked for.

        It takes another if rows are summarised, or if a column isn't what its type suggested.
        """
        job, recipe, secret = batch.job, batch.recipe, batch.secret.derive("sample")
        data = _typed(data, recipe)
        carried, size = data.roles.with_pseudonym, job.sample_size(len(data.roles.private))
        expected = _profiler(_expected(data, recipe), carried, data.person, with_factor)
        curator, profile = Curator.exact(data, secret, expected, size)
        if checks_ids:
            check_ids(curator, data.request)
        prepared = recipe.prepared(data.roles) if recipe else prepare(data.request, curator, False)
        population = batch.cleanup.enter_context(Population.open(data, prepared.plan, carried))

        kinds, size = prepared.private, job.sample_size(len(prepared.private))
        columns = [*(kind.name for kind in kinds), *carried, *population.person.columns]
        if prepared.plan.reshapes or population.rows <= size:
            sample = population.sample(columns, size, secret)
        else:
            sample = raw_sample(curator.summarised(prepared.plan, lambda _: population.day))
        if not recipe:
            kinds = [k.adapted(sample.rows[k.name]) if isinstance(k, Number) else k for k in kinds]

        actual = _profiler(kinds, carried, population.person, with_factor)
        if any(kind not in expected.described for kind in actual.described):
            again = population.table.reduce("Profiling", columns, actual)
            profile = replace(again, missing=profile.missing | again.missing)
        for kind in kinds:
            refuse_unparsed(kind, profile.unparsed.get(kind.name, 0) / profile.rows)
        # Categories may make the rows far wider than they were.
        sample = sample.first(min(size, job.sample_size(_width(kinds, profile) // 2)))
        return cls(data, batch, replace(prepared, kinds=kinds), population, profile, sample)

    @property
    def table(self) -> Table:
        return self.population.table

    @property
    def holds_every_row(self) -> bool:
        return len(self.sample.rows) == self.population.rows

    @property
    def first_rows(self) -> Array:
        """Where in the sample each person's first row is."""
        return np.sort(np.unique(self.sample.people, return_index=True)[1])

    def encoding(self, style: Style, clip: bool) -> tuple[Prepared, Encoding]:
        """Plain z-scores, or else the key's encoding. With `clip`, wild values are brought in."""
        if self.batch.recipe:
            return self.prepared, self.batch.recipe.encoding
        rows, first = self.sample.rows, self.first_rows
        kinds = [
            kind.but(bounds=Bounds.around(kind.transform(kind.read(rows[kind.name]))))
            if clip and isinstance(kind, Number)
            else kind
            for kind in self.prepared.kinds
        ]
        encoding = fit_encoding(kinds, self.clipped(kinds), self.table.schema, style)
        rate = len(first) / self.population.people
        return without_empty(self.prepared, encoding, rows.take(first), rate)

    def clipped(self, kinds: Sequence[Kind]) -> Profile:
        """The profile within the kinds' bounds. It takes a pass only if values lie beyond them."""
        numbers, profile = [kind for kind in kinds if isinstance(kind, Number)], self.profile
        bounds = {kind.name: kind.bounds for kind in numbers if kind.bounds}
        crossed = frozenset(b for b in bounds.items() if not b[1].admits(*profile.range_of(b[0])))
        if not crossed:
            return profile
        again = self.once(
            crossed,
            lambda: self.table.reduce("Clipping", [k.name for k in numbers], Profiler(numbers)),
        )
        moments, numeric, clipped = again.moments, again.numeric, again.clipped
        return replace(profile, moments=moments, numeric=numeric, clipped=clipped, factor=None)

    def secret_of(self, columns: Sequence[str]) -> Secret:
        """Differs whenever their content does, so that no two batches share their randomness."""
        digests = (self.profile.digests[name] for name in sorted(columns))
        return self.batch.secret.derive("batch", *digests)

    def once[T](self, key: Any, work: Callable[[], T]) -> T:
        """What `work` gives, shared by the methods that are fitted to these rows."""
        if key not in self._cache:
            self._cache[key] = work()
        return self._cache[key]

    def encoded(self, encoding: Encoding) -> Encoded:
        """The sample."""
        rows = self.sample.rows
        values = self.once(encoding.model_dump_json(), lambda: encoding.encode(rows))
        return Encoded(Block(rows, 0, str), values)

    def preview(self, encoding: Encoding, released: Array) -> Preview:
        original, label = self.encoded(encoding).values, self.prepared.roles.label
        classes = classes_of(self.sample.rows[label]) if label else None
        return Preview(original, released, classes, self.population.rows, people=self.sample.people)


def _typed(data: Dataset, recipe: Recipe | None) -> Dataset:
    """Text with no declared type gets the one that its values have, or that the key reads."""
    carried = [*data.roles.with_pseudonym, *data.person.columns]
    if recipe:
        return data.typed(carried, recipe.readers)
    return data.typed([*carried, *data.roles.private])


def _expected(data: Dataset, recipe: Recipe | None) -> list[Kind]:
    """The kinds that the columns will likely have. None are known of rows yet to be summarised."""
    if (recipe.plan if recipe else data.request).reshapes:
        return []
    if recipe:
        return list(recipe.encoding.columns)
    roles = data.roles
    likely = [name for name in roles.private if name in roles.chosen or not names.is_id(name)]
    return [kind_by_type(data.schema.field(name), data.pins, roles.chosen) for name in likely]


def _profiler(
    kinds: Sequence[Kind], carried: Sequence[str], person: Person, with_factor: bool
) -> Profiler:
    """Of unclipped values. Why a kind was chosen makes no difference to it."""
    bare = [k.but(why="", bounds=None) if isinstance(k, Number) else k.but(why="") for k in kinds]
    with_factor &= all(isinstance(kind, Number) for kind in kinds)
    digested = [*(kind.name for kind in kinds), *carried]
    return Profiler(bare, digested, person.hashes, is_strict=True, with_factor=with_factor)


def _width(kinds: Sequence[Kind], profile: Profile) -> int:
    counted = (profile.commonest.get(kind.name) for kind in kinds)
    return sum(min(len(each.counts), MOST_NAMED["onehot"] + 1) if each else 1 for each in counted)
