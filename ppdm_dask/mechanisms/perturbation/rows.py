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
from ppdm_dask.privacy.accountant import Noiseless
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
        job, recipe, roles = batch.job, batch.recipe, data.roles
        carried = [*roles.carried, *filter(None, [roles.pseudonym])]
        readers, untold = (recipe.readers, ()) if recipe else ((), roles.private)
        data = data.typed([*carried, *data.person.columns, *untold], readers)

        def profiler(kinds: Sequence[Kind], person: Person) -> Profiler:
            is_numeric = all(isinstance(kind, Number) for kind in kinds)
            digested = [*(kind.name for kind in kinds), *carried]
            return Profiler(kinds, digested, person.hashes, True, with_factor and is_numeric)

        expected, secret = _expected(data, recipe), batch.secret.derive("sample")
        first, fewest = profiler(expected, data.person), job.sample_size(len(roles.private))
        curator, profiles = Curator.take(data, secret, Noiseless(), first, fewest)
        curator = curator.counted(0)
        if checks_ids:
            check_ids(curator, data.request)
        prepared = recipe.prepared(data.roles) if recipe else prepare(data.request, curator, False)
        plan, kinds = prepared.plan, prepared.private
        population = batch.cleanup.enter_context(Population.open(data, plan, carried))
        table, person = population.table, population.person
        columns = [*(kind.name for kind in kinds), *carried, *person.columns]

        if population.rows <= job.sample_size(len(kinds)):
            sample = Sample.of_all_rows(table, columns, person.salted(secret))
        else:
            sample = raw_sample(curator.summarised(plan, lambda _: population.day))
        if not recipe:
            kinds = [k.adapted(sample.rows[k.name]) if isinstance(k, Number) else k for k in kinds]
        profile, unbounded = profiles[0], list(map(_unbounded, kinds))
        if any(kind not in expected for kind in unbounded):
            profile = table.reduce("Profiling", columns, profiler(unbounded, person))
        for kind in kinds:
            refuse_unparsed(kind, profile.unparsed.get(kind.name, 0) / profile.rows)
        # Categories may make the rows far wider than they were.
        sample = sample.first(job.sample_size(max(_width(kinds, profile) // 2, len(kinds))))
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


def _expected(data: Dataset, recipe: Recipe | None) -> list[Kind]:
    """The kinds that the columns will likely have. None are known of rows yet to be summarised."""
    if (recipe.plan if recipe else data.request).reshapes:
        return []
    if recipe:
        return list(map(_unbounded, recipe.encoding.columns))
    roles = data.roles
    likely = [name for name in roles.private if name in roles.chosen or not names.is_id(name)]
    return [_unbounded(kind_by_type(data.schema.field(n), data.pins, roles.chosen)) for n in likely]


def _unbounded(kind: Kind) -> Kind:
    """As it is profiled. The reason for choosing it changes nothing there."""
    return kind.but(why="", **({"bounds": None} if isinstance(kind, Number) else {}))


def _width(kinds: Sequence[Kind], profile: Profile) -> int:
    counted = (profile.commonest.get(kind.name) for kind in kinds)
    return sum(min(len(each.counts), MOST_NAMED["onehot"] + 1) if each else 1 for each in counted)
