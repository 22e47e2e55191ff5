"""The curator holds the sampled people's rows, and has ways to make a wall of them.

Each way makes one row for a person from that person's own rows alone, by the code in `people/`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.columns.kinds import Date, Shares
from ppdm_dask.columns.profile import Profile, Profiler
from ppdm_dask.columns.sketches import SMALLEST_HASHES
from ppdm_dask.columns.values import family_of
from ppdm_dask.keys.secret import Secret
from ppdm_dask.people.combiners import States
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.days import Window
from ppdm_dask.people.person import Census, Person
from ppdm_dask.people.plan import Plan, Summary
from ppdm_dask.people.sample import VARIES, Glance, Sample, is_sampled, sample_of, take_sample
from ppdm_dask.people.summarising import Summariser, join_states
from ppdm_dask.privacy.accountant import Accountant, Noiseless
from ppdm_dask.privacy.wall import Wall
from ppdm_dask.sources import Block, Table
from ppdm_dask.sources.views import Restricted
from ppdm_dask.summary import Array

ROUGH_COUNT = 0.002  # Of the budget.
LEVELS = 48
MOST_CELLS, FEWEST_PEOPLE, MOST_PEOPLE = 10_000_000, 10_000, 250_000  # In the sample.
MOST_WITH_EVENTS = 100_000  # Each brings many rows.
LAST_EVENT = "\0last event"


@dataclass(frozen=True, repr=False)
class Walled:
    """A row for each sampled person. `privacy.owner` opens what is private here."""

    wall: Wall
    rate: float  # The chance that a person is in it.
    day: int  # That recency counts back from.
    _sample: Sample
    _unmatched: Array
    _days: dict[int, int] | None = None  # SOURCE's rows on each, if all of them were summarised.


@dataclass(frozen=True, repr=False)
class Curator:
    _data: Dataset
    _person: Person  # With this run's salt.
    _tables: Sequence[Table]  # With all rows of the sampled people.
    _glances: Sequence[Sample]  # At each of those.
    _accountant: Accountant
    rate: float  # The chance that a person is in it.
    people: float  # A noisy count.

    @classmethod
    def take(
        cls, data: Dataset, secret: Secret, accountant: Accountant, profiler: Profiler, fewest: int
    ) -> tuple[Curator, list[Profile]]:
        """Each person is taken by their own hash, at a rate that follows from a noisy count.

        The same pass makes profiles of all rows of each table, for the owner and the ledger.
        """
        person, everyone = data.person.salted(secret), _count_roughly(data.census, accountant)
        rate = min(max(_wanted(data), fewest) / max(everyone, 1), 1)
        tables, glances, profiles = _draw(data, person, rate, profiler)
        curator = cls(data, person, tables, glances, accountant, rate, max(everyone, 1) * rate)
        return curator, [profile for profile in profiles if profile]

    @classmethod
    def exact(
        cls, data: Dataset, secret: Secret, profiler: Profiler, fewest: int = 0
    ) -> tuple[Curator, Profile]:
        """With no noise, and SOURCE's profile: for the owner, and for releases of real rows."""
        curator, profiles = cls.take(data, secret, Noiseless(), profiler, fewest)
        return replace(curator, people=max(len(curator._glances[0].people), 1)), profiles[0]

    def counted(self, share: float) -> Curator:
        return replace(self, people=self.everyone().counted(share).people)

    def thinned(self, part: float) -> Curator:
        if part >= 1:
            return self
        rate, people = self.rate * part, self.people * part
        tables = [sample_of(table, self._person, rate) for table in self._tables]
        glances = [glance.thinned(rate) for glance in self._glances]
        return replace(self, _tables=tables, _glances=glances, rate=rate, people=people)

    def everyone(self) -> Wall:
        """With SOURCE's ids, and a glance at its rows."""
        return self._wall(self._glances[0].rows)

    def any_row(self, table: int, columns: Sequence[str], time: Date | None = None) -> Wall:
        """One of each person's rows, by lot. With a `time`, one that isn't after --as-of."""
        glance = self._glances[table]
        if time and self._data.as_of:
            is_timely = partial(Window.until(self._data.as_of).holds, time)
            timely = Restricted(self._tables[table], is_timely, [time.name])
            glance = Glance(self._person, columns).at(timely)
        return self._wall(glance.rows.select(dict.fromkeys(columns)))

    def varying(self, table: int, columns: Sequence[str]) -> Wall:
        """For each person who has an id, whether their rows differ in each column."""
        rows = self._glances[table].rows
        _, known = self._person.identify(rows)
        varies = rows.select([VARIES + name for name in columns]).rename_columns(columns)
        return self._wall(varies if known is None else varies.filter(known))

    def summarised(self, plan: Plan, find_day: Callable[[Wall], int]) -> Walled:
        """As the plan has them. `find_day` is given the time of each person's last event."""
        data = self._data
        if not plan.reshapes:
            rows, hashes = self._glances[0].rows, self._glances[0].people
            rows = rows.select(dict.fromkeys([*plan.private, *data.roles.carried]))
            sample = Sample(rows, hashes, self.rate)
            return Walled(self._wall(rows), self.rate, 0, sample, np.zeros(1))
        summarisers = Summariser.for_each(data, _timed(plan), self._person, data.roles.carried)
        summarisers = [replace(each, is_reproducible=True) for each in summarisers]
        states, days = zip(*map(_summarise, summarisers, self._tables, strict=True), strict=True)
        day, lasts = data.given_day(plan), [f"{LAST_EVENT}{number}" for number in plan.clocks]
        if day is None and lasts:
            times = join_states(summarisers, states, 0).rows.select(lasts).columns
            day = find_day(self._wall(pa.table({LAST_EVENT: pc.max_element_wise(*times)})))
        rows, hashes, unmatched = join_states(summarisers, states, day or 0)
        rows = apart = rows.drop_columns(lasts)
        for kind in (kind for table in plan.tables for kind in table.made()):
            apart = kind.split(apart) if isinstance(kind, Shares) else apart
        sample, all_days = Sample(rows, hashes, self.rate), days[0] if self.rate == 1 else None
        return Walled(self._wall(apart), self.rate, day or 0, sample, unmatched, all_days)

    def _wall(self, rows: pa.Table) -> Wall:
        return Wall(rows, self._accountant, self.people)


def _wanted(data: Dataset) -> int:
    has_events = data.person.columns and any(family_of(f.type) == "time" for f in data.schema)
    width = max(len(data.roles.private) + len(data.roles.carried), 1)
    most = MOST_WITH_EVENTS if has_events else MOST_PEOPLE
    return int(np.clip(MOST_CELLS // width, FEWEST_PEOPLE, most))


def _draw(
    data: Dataset, person: Person, rate: float, profiler: Profiler
) -> tuple[Sequence[Table], Sequence[Sample], Sequence[Profile | None]]:
    """For each table: the same people's rows, a glance at them, and a profile of all its rows."""
    drawn: list[tuple[Table, Sample, Profile | None]] = []
    for number, table in enumerate(data.tables):
        private = data.among(number, data.roles.private)
        compared = [name for name in private if family_of(table.schema.field(name).type) != "other"]
        carried = data.among(number, [*data.roles.carried, *profiler.digested])
        glance = Glance(person, [*private, *carried], compared)
        if number:
            test = partial(_is_among, person, drawn[0][1].people)
        else:
            glance, test = replace(glance, rivals=data.rivals), partial(is_sampled, person, rate)
        drawn.append(take_sample(table, glance, test, profiler))
    tables, glances, profiles = zip(*drawn, strict=True)
    return tables, glances, profiles


def _is_among(person: Person, people: Array, block: Block) -> Array:
    hashed, known = person.identify(block.table)
    found = hashed <= people.max(initial=0)
    found[found] = np.isin(hashed[found], people)
    return found if known is None else found & known


def _timed(plan: Plan) -> Plan:
    """With one more summary of each table that tells the day: the time of its last event."""
    tables = list(plan.tables)
    for number in plan.clocks:
        own = tables[number]
        last = Summary(name=f"{LAST_EVENT}{number}", column=str(own.time), how="max")
        tables[number] = own.model_copy(update={"summaries": [*own.summaries, last]})
    return plan.model_copy(update={"tables": tables})


def _summarise(summariser: Summariser, table: Table) -> tuple[States, dict[int, int] | None]:
    """In one pass: the people's states, and the rows of each day."""
    visit = partial(_states_and_days, summariser)
    found = table.reduce("Summarising", summariser.schema.names, visit, summariser.width)
    states, days = found or (None, None)
    return (states or summariser.nobody()).combined(), days


def _states_and_days(each: Summariser, block: Block) -> tuple[States | None, dict[int, int] | None]:
    return each(block), each.window.tally(each.plan.time_kind, block) if each.plan.time else None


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
