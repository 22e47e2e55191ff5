"""The only pass that a release makes over all rows: it takes a sample of people."""

from dataclasses import dataclass, replace

import numpy as np

from ppdm_dask.columns.profile import Profile, Profiler
from ppdm_dask.columns.sketches import SMALLEST_HASHES
from ppdm_dask.columns.tally import Noisy
from ppdm_dask.columns.values import family_of
from ppdm_dask.keys.secret import Secret
from ppdm_dask.mechanisms.mechanism import Batch
from ppdm_dask.people.census import Census
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.last_day import last_day
from ppdm_dask.people.person import Person
from ppdm_dask.people.plan import Plan
from ppdm_dask.people.sample import Sample, draw_all_tables
from ppdm_dask.people.summarising import Summariser, day_number, join_states
from ppdm_dask.people.views import Restricted
from ppdm_dask.privacy.accountant import Accountant
from ppdm_dask.sources import Block, Table
from ppdm_dask.summary import Array, merge

MOST_PEOPLE, FEWEST_PEOPLE = 250_000, 10_000
MOST_WITH_EVENTS = 100_000  # Each brings many rows.
MOST_CELLS = 10_000_000
ROUGH_COUNT = 0.002  # Of the budget.
LEVELS = 48


@dataclass(frozen=True, repr=False)
class SampledRows:
    """All rows of the sampled people, in each table."""

    data: Dataset
    person: Person  # With this run's salt.
    tables: list[Table]
    hashes: Array  # Of the people.
    rate: float
    rough: float  # A first, noisy count of them.
    missing: dict[str, int]  # Of all rows, for the owner.
    digests: list[dict[str, bytes]]  # Of all rows of each table, for the ledger.

    @classmethod
    def take(cls, data: Dataset, batch: Batch, accountant: Accountant) -> "SampledRows":
        """Each person is taken by their own hash, at a rate that follows from a noisy count."""
        roles, person = data.roles, data.person.salted(batch.fresh.derive("sample"))
        columns = [*roles.private, *roles.carried]
        has_events = person.columns and any(family_of(f.type) == "time" for f in data.schema)
        wanted = people_wanted(batch, len(columns), MOST_WITH_EVENTS if has_events else MOST_PEOPLE)
        everyone = max(_count_roughly(data.census, accountant), 1)
        rate = min(wanted / everyone, 1)
        tables, hashes, profiles = draw_all_tables(
            data, columns, person, rate, _Checks(roles.private, batch.ledger is not None)
        )
        bands = [list(filter(None, of_table)) for of_table in profiles]
        missing: dict[str, int] = merge([{}, *(band.missing for own in bands for band in own)])
        digests = [{n: each for band in own for n, each in band.digests.items()} for own in bands]
        return cls(data, person, tables, hashes, rate, everyone * rate, missing, digests)

    def content(self, plan: Plan, secret: Secret) -> str:
        """A digest of all rows, in the columns that a release is made from. For the ledger."""
        wanted = {*plan.private, *self.data.roles.keep, *self.person.columns}
        digests = [own[name] for own in self.digests for name in sorted(wanted & own.keys())]
        return secret.tag("content", *digests)

    def thinned(self, part: float) -> list[Table]:
        return [
            Restricted.to_sample(t, self.person, self.rate * part) if part < 1 else t
            for t in self.tables
        ]

    def summarise(self, plan: Plan, day: int | Noisy) -> tuple[Sample, int, Array]:
        """One row for each person, the day that recency counts from, and the unmatched people.

        `day` is that day if it is known, and otherwise the tally to find it with.
        """
        data, person = self.data, self.person
        if not person.columns:  # With nothing to group, the rows need not be copied.
            rows = Sample.of_all_rows(self.tables[0], [*plan.private, *data.roles.carried], person)
            return replace(rows, rate=self.rate), 0, np.zeros(1)
        summarisers = Summariser.for_each(data, plan, person, data.roles.carried)
        summarisers = [replace(each, finds_last=True, is_reproducible=True) for each in summarisers]
        states = [each.whole(table) for each, table in zip(summarisers, self.tables, strict=True)]
        people = states[0]["person"].to_numpy()
        if data.as_of:
            day = day_number(data.as_of)
        elif not isinstance(day, int):
            lasts = [
                s.last_days(own, people)
                for s, own in zip(summarisers, states, strict=True)
                if s.plan.time
            ]
            day = last_day(np.fmax.reduce(lasts), None, day) if lasts else 0
        joined = join_states(summarisers, states, day)
        return Sample(joined.rows, joined.people, self.rate), day, joined.unmatched


def people_wanted(batch: Batch, width: int, most: int = MOST_PEOPLE) -> int:
    wanted = int(np.clip(MOST_CELLS // max(width, 1), FEWEST_PEOPLE, most))
    return max(wanted, batch.job.sample) if "sample" in batch.job.given() else wanted


def _count_roughly(census: Census, accountant: Accountant) -> float:
    """A noisy count of people, from the census's lowest hashes.

    Half of all hashes are in the upper half of their range, a quarter in the quarter below it, and
    so on. The lowest hashes fill these levels from the bottom, so the level below the fullest is
    complete, and tells the count. One person adds a hash, and may push another out. Rows
    with no id have a cell of their own, after the levels.
    """
    if census.lowest is None:
        return float(accountant.gaussian("people, roughly", census.rows, 1, ROUGH_COUNT))
    levels = np.clip(63 - np.log2(census.lowest.smallest + 1.0).astype(int), 0, LEVELS - 1)
    exact = np.append(np.bincount(levels, minlength=LEVELS + 1), census.anonymous)
    counts, [anonymous] = np.split(
        accountant.gaussian("people, roughly", exact, 2**0.5, ROUGH_COUNT), [-1]
    )
    fullest = int(counts[:-1].argmax())
    if counts[fullest] < SMALLEST_HASHES / 4:
        return float(anonymous + 2 * counts[0])
    return float(anonymous + max(counts[fullest + 1], counts[fullest] / 4) * 2 ** (fullest + 2))


@dataclass(frozen=True)
class _Checks:
    """Counts missing values, refuses infinite ones and, for the ledger, digests the content."""

    private: tuple[str, ...]
    digests: bool

    def __call__(self, block: Block) -> Profile:
        return Profiler((), block.table.column_names if self.digests else (), self.private)(block)
