"""Making a plan from counts of sampled people: which tables hold events, and their summaries."""

import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import value_type
from ppdm_dask.columns import names
from ppdm_dask.columns.kinds import Category, Date, Kind, Log, Number, Shares
from ppdm_dask.columns.kinds.category import MOST_NAMED
from ppdm_dask.columns.pins import Pins, check_all_match
from ppdm_dask.columns.roles import NOTHING_TO_NAME, Roles
from ppdm_dask.columns.strays import find_codes
from ppdm_dask.errors import InputError, unknown
from ppdm_dask.people.plan import Plan, Request, Summary, TablePlan, unused
from ppdm_dask.people.summaries import (
    AUTO,
    DEFAULT_HOWS,
    HOWS,
    asked_of,
    how_and_by,
    splitting,
    what_is,
)
from ppdm_dask.planning.budget import CONVINCING, MOST_SHARE, share_for
from ppdm_dask.planning.kinds import choose_kinds
from ppdm_dask.planning.spelling import STRAY
from ppdm_dask.privacy.curator import Curator
from ppdm_dask.privacy.wall import Cells, Wall
from ppdm_dask.synthesis.events import Events
from ppdm_dask.synthesis.margins import find_categories, find_spikes
from ppdm_dask.synthesis.variables import Variable

PLANNING_PEOPLE = 40_000  # More would change no choice.
REPEATING = 0.1  # A table holds events if more than this part of the people have rows that differ.


@dataclass(frozen=True)
class Prepared:
    """What becomes of each column: by the options and a wall's answers, or by the key."""

    roles: Roles
    plan: Plan
    kinds: list[Kind]  # Of the table of people: its private columns, and kept ones if drawn.

    @property
    def private(self) -> list[Kind]:
        return [kind for kind in self.kinds if kind.name not in self.roles.keep]

    def without(self, left_out: Mapping[str, str]) -> Prepared:
        staying = [kind for kind in self.kinds if kind.name not in left_out]
        return Prepared(self.roles.leaving_out(left_out), self.plan.without(left_out), staying)


def prepare(request: Request, curator: Curator, for_synthesis: bool) -> Prepared:
    """Synthesis draws kept columns too, finds events unasked, and adds up no code for "unknown"."""
    curator = curator.thinned(PLANNING_PEOPLE / curator.people)
    planner = _Planner(request, curator, for_synthesis, set(request.owners))
    plans = list(map(planner.plan, range(len(request.labels))))
    plan = Plan(tables=plans, follows_where=True)
    if request.as_of and not plan.has_time:
        raise InputError("--as-of needs a table of events with a time column, and there is none.")
    known = [*request.owners, *(kind.name for table in plans for kind in table.made())]
    for name in set(request.dropped) - {name for table in plans for name in table.dropped}:
        raise unknown("column", name, known)
    planner.left_out |= dict.fromkeys(request.dropped, "dropped")
    kinds = [planner.kinds[name] for name in request.roles.private if name not in planner.left_out]
    as_is = {name for table in plans for name in table.as_is}
    made = [_pinned(kind, request) for table in plans for kind in table.made()]
    made = made if for_synthesis else list(map(_plain, made))
    check_all_match(
        request.pins.kinds, [*request.roles.private, *(k.name for k in made)], "private column"
    )
    kept = [planner.kinds[name] for name in request.roles.keep if for_synthesis]
    kinds = [*(kind for kind in kinds if kind.name in as_is), *made, *kept]
    return Prepared(request.roles.leaving_out(planner.left_out), plan, kinds)


def drawn_together(plan: Plan, variables: Sequence[Variable]) -> list[Events]:
    """For each table of events, the drawn columns that must agree with each other."""
    numbers = {each.name for each in variables if isinstance(each.kind, Number)}
    together = []
    for number, table in enumerate(plan.tables):
        parts: dict[object, dict[str, str]] = {}
        for each in table.summaries:
            if each.name in numbers:
                parts.setdefault((each.column, each.by, each.value), {})[each.how] = each.name
        shares = [
            dict(zip(kind.parts, kind.shares, strict=False))
            for kind in table.made()
            if isinstance(kind, Shares)
        ]
        count = table.count if table.count in numbers else None
        together.append(Events(count, int(number == 0), [*parts.values()], shares))
    return [events for events in together if events.names]


@dataclass
class _Planner:
    request: Request
    curator: Curator
    for_synthesis: bool
    taken: set[str]  # Names.

    def __post_init__(self) -> None:
        self.kinds: dict[str, Kind] = {}
        self.left_out: dict[str, str] = {}

    def plan(self, number: int) -> TablePlan:
        request, roles = self.request, self.request.roles
        columns = request.among(number, [*roles.private, *roles.keep * self.for_synthesis])
        wall = self.curator.any_row(number, [*columns, *request.person])
        # Whatever its type, a column that summaries are taken by is a category.
        splitters = [name for name in splitting(request.summaries) if not request.pins.of(name)]
        unpinned = {name: Category(name=name, pinned=True) for name in splitters}
        kinds, left_out = choose_kinds(wall, columns, roles, Pins(request.pins.kinds | unpinned))
        self.kinds |= {kind.name: kind for kind in kinds}
        self.left_out |= left_out
        kinds = [kind for kind in kinds if kind.name not in roles.keep]
        plan = TablePlan(as_is=[kind.name for kind in kinds])
        if (varying := self._varying(number, plan.as_is)) is not None:
            count = self._unused(f"{request.labels[number]}_rows" if number else "rows")
            plan = self._events(number, wall, kinds, varying, count)
        if not number:
            return plan
        used = [
            *plan.as_is,
            *(kind.name for kind in plan.kinds),
            *request.among(number, roles.carried),
        ]
        return plan.model_copy(update={"columns": {n: request.own_names[number][n] for n in used}})

    def _asked(self, name: str) -> list[str]:
        return asked_of(self.request.summaries, name)

    def _varying(self, number: int, columns: list[str]) -> set[str] | None:
        """The columns that differ between one person's rows; None unless the table holds events."""
        request = self.request
        if not (self.for_synthesis or request.reshapes):
            return None
        is_asked = any(map(self._asked, columns)) or (request.reshapes and len(request.labels) == 1)
        if is_asked and not request.person:
            raise InputError("Summaries need a column that tells people apart. Give --person.")
        if not (request.person and columns):
            return set() if is_asked else None
        wall = self.curator.varying(number, columns)
        varies = [wall.numbers(Number(name=name)) for name in columns]
        repeats = Cells(sum(varies[1:], varies[0]) > 0, 2)
        [[single, repeating]], noise = wall.counts(
            "people who repeat", [repeats], share_for(wall, 1, 1 / 20)
        )
        if repeating <= max(REPEATING * (repeating + single), CONVINCING * noise):
            return set(columns) if is_asked else None
        asked, share = [Cells(each - 1, 1) for each in varies], share_for(wall, len(varies), 1 / 50)
        counts, noise = wall.counts("columns that vary", asked, share)
        least = max(STRAY * repeating, min(CONVINCING * noise, repeating / 2))
        return {name for name, [count] in zip(columns, counts, strict=True) if count > least}

    def _events(
        self, number: int, wall: Wall, kinds: list[Kind], varying: set[str], count: str
    ) -> TablePlan:
        dates = [k for k in kinds if isinstance(k, Date) and k.name in varying] or [
            k for k in kinds if isinstance(k, Date) and names.is_event_time(k.name)
        ]
        time = max(dates, key=self._how_timely, default=None)
        asked = {kind.name: own for kind in kinds if (own := self._asked(kind.name))}
        splitters, as_is, specs = splitting(asked), [], dict[str, list[str]]()
        for name in set(splitters) - {kind.name for kind in kinds}:
            raise InputError(
                f"--summarise takes summaries by {name!r}, which is not a private column of the "
                "same table."
            )
        for kind in kinds:
            if asked.get(kind.name, [AUTO]) != [AUTO]:
                specs[kind.name] = asked[kind.name]
            elif kind.name in splitters:  # Its values are in the summaries' names already.
                specs[kind.name] = []
            elif kind.name not in varying and kind is not time:
                as_is.append(kind.name)
            elif kind is time or not isinstance(kind, Date):
                specs[kind.name] = DEFAULT_HOWS[what_is(kind)]
            else:
                self.left_out[kind.name] = f"another time, beside {time and time.name}"
        read = {kind.name: kind for kind in kinds if kind.name in specs}
        if time and self.request.as_of:
            wall = self.curator.any_row(number, [*read], time)
        named = [n for n in read if n in splitters or "shares" in specs[n]]
        read |= _with_names(wall, [k for k in map(read.get, named) if isinstance(k, Category)])
        if self.for_synthesis:
            numbers = [kind for kind in read.values() if isinstance(kind, Number)]
            read |= _with_codes(wall, [kind for kind in numbers if not kind.pinned])
        summaries = [each for name in read for each in self._summaries(read, name, specs[name])]
        used = {name for summary in summaries for name in (summary.column, summary.by)}
        self.left_out |= {name: NOTHING_TO_NAME for name in read if name not in used}
        made = [count, *(summary.name for summary in summaries)]
        return TablePlan(
            as_is=as_is,
            count=count,
            kinds=[kind for name, kind in read.items() if name in used],
            summaries=summaries,
            time=time.name if time else None,
            dropped=[name for name in made if name in self.request.dropped],
        )

    def _how_timely(self, kind: Date) -> tuple[bool, bool]:
        asked = {how_and_by(spec)[0] for spec in self._asked(kind.name)}
        return bool(asked & {"recency", "tenure"}), names.is_event_time(kind.name)

    def _summaries(self, read: dict[str, Kind], column: str, specs: list[str]) -> Iterator[Summary]:
        kind = read[column]
        for how, by in map(how_and_by, specs):
            _check_is(kind, HOWS[how].takes, f"which has no {how}")
            if by:
                for value in _values_of(read[by]):
                    name = self._unused(f"{column}_{how}[{by}={value}]")
                    yield Summary(name=name, column=column, how=how, by=by, value=value)
            elif HOWS[how].suffix or (how == "last" and len(specs) > 1):
                yield Summary(name=self._unused(f"{column}_{how}"), column=column, how=how)
            elif how != "shares" or kind.varies:
                yield Summary(name=column, column=column, how=how)

    def _unused(self, name: str) -> str:
        name = unused(name, self.taken)
        self.taken.add(name)
        return name


def _check_is(kind: Kind, takes: Sequence[str], lack: str) -> None:
    if what_is(kind) not in takes:
        option = shlex.quote(f"{kind.name}={takes[0]}")
        raise InputError(
            f"Column {kind.name!r} is a {what_is(kind)}, {lack}. If it is meant as a {takes[0]}, "
            f"add --column {option}."
        )


def _values_of(kind: Kind) -> list[str]:
    _check_is(kind, ["category"], "which summaries can't be taken by")
    assert isinstance(kind, Category)
    if not kind.named:
        raise InputError(
            f"No summary can be taken by {kind.name!r}: {NOTHING_TO_NAME}. Make the column "
            "coarser, or bring more people or a larger --epsilon."
        )
    return kind.named


def _with_names(wall: Wall, kinds: list[Category]) -> dict[str, Kind]:
    """With the values that a person's shares will be of, or their summaries by."""
    unnamed = {k.name: pa.nulls(0, value_type(wall.schema.field(k.name).type)) for k in kinds}
    each = 2 * MOST_SHARE * wall.remaining / max(len(kinds), 1)
    found, named = find_categories(wall, unnamed, (), each), dict[str, Kind]()
    for kind in kinds:
        values, counts, sigma = found[kind.name]
        people = Counter[str]()
        for text, count in zip(
            kind.read(pa.chunked_array([values])).to_pylist(), counts, strict=False
        ):
            people[text] += max(count, 1) * (text is not None)
        common = dict(sorted((+people).most_common(MOST_NAMED["onehot"])))
        pool = counts.sum() - sum(common.values())
        shares = np.r_[
            [*common.values()], pool if pool > CONVINCING * sigma * 2**0.5 else not common
        ]
        named[kind.name] = kind.but(named=[*common], shares=(shares / shares.sum()).tolist())
    return named


def _with_codes(wall: Wall, kinds: list[Number]) -> dict[str, Kind]:
    """Codes must go before rows are added up, as nothing later can unmix a mean."""
    found = find_spikes(wall, kinds, MOST_SHARE * wall.remaining)
    return {
        k.name: k.with_codes(*find_codes(*own, k.is_time))
        for k, own in zip(kinds, found, strict=True)
    }


def _pinned(kind: Kind, request: Request) -> Kind:
    """--column may also name what a summary makes."""
    pinned = request.pins.of(kind.name)
    if pinned is None or (kind.name in request.owners and not isinstance(pinned, Shares)):
        return kind
    if isinstance(kind, Shares):
        return kind.but(weight=pinned.weight)
    if what_is(pinned) != what_is(kind):
        raise InputError(f"The summary {kind.name!r} is a {what_is(kind)}, and can't be {pinned}.")
    return pinned


def _plain(kind: Kind) -> Kind:
    """The papers' steps take a logarithm only where --column asks for one."""
    is_unasked = isinstance(kind, Log) and not kind.pinned
    return Number(name=kind.name, weight=kind.weight) if is_unasked else kind
