"""From sampled people to a model. This is where the budget is spent, on questions to the wall."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ppdm_dask.arrow import value_type
from ppdm_dask.columns.kinds import Kind, Number, Shares
from ppdm_dask.errors import RiskTooHigh
from ppdm_dask.job import Job
from ppdm_dask.mechanisms.recipe import Recipe
from ppdm_dask.methods import Microaggregate
from ppdm_dask.people.plan import Plan, Request
from ppdm_dask.planning.budget import share_for
from ppdm_dask.planning.day import find_last_day
from ppdm_dask.planning.doubts import check_ids
from ppdm_dask.planning.kinds import check_parsed, find_row_numbers
from ppdm_dask.planning.planner import Prepared, drawn_together, prepare
from ppdm_dask.privacy.accountant import Budget
from ppdm_dask.privacy.curator import Curator, Walled
from ppdm_dask.privacy.wall import Wall
from ppdm_dask.synthesis.method import Earlier, epsilon_needed, find_variables, fit_synthesizer
from ppdm_dask.synthesis.tables import Synthesizer

COUNTING = 1 / 25  # The noise in the number of people, as a part of it.


@dataclass(frozen=True, repr=False)
class Spender:
    request: Request
    job: Job
    recipe: Recipe | None
    budget: Budget | None  # None if nothing will be released, and so nothing is refused.

    def prepare(self, curator: Curator) -> tuple[Prepared, Walled]:
        """A row for each person. A later batch keeps the key's plan and kinds."""
        curator = curator.counted(share_for(curator.everyone(), 1, COUNTING))
        self._check_enough(curator.people, 1)
        if self.budget:
            check_ids(curator, self.request)
        if self.recipe:
            prepared = self.recipe.prepared(self.request.roles)
            for number, table in enumerate(prepared.plan.tables):
                check_parsed(curator.any_row(number, [k.name for k in table.kinds]), table.kinds)
        else:
            prepared = prepare(self.request, curator, for_synthesis=True)
        people = curator.summarised(prepared.plan, find_last_day)
        if prepared.plan.tables[0].is_events:  # Rows with no id, or after --as-of, are gone.
            people = replace(people, wall=people.wall.counted(share_for(people.wall, 1, COUNTING)))
        self._check_enough(people.wall.people, len(prepared.kinds))
        if self.recipe:
            check_parsed(people.wall, prepared.private)
        return prepared, people

    def fit(
        self, prepared: Prepared, people: Walled, groups: int | None, earlier: Earlier | None
    ) -> tuple[Prepared, Synthesizer]:
        roles, plan, kinds = prepared.roles, prepared.plan, prepared.kinds
        wall, columns = people.wall, apart(kinds)
        if not prepared.private:
            raise roles.nothing_to_cluster()
        types = earlier.schema if earlier else self._types(columns, plan, wall)
        variables = find_variables(wall, columns, types, earlier)
        if not earlier:
            deviations = {each.name: each.axis.spread() for each in variables if each.axis}
            left_out = find_row_numbers(wall, deviations, kinds, roles, people.rate)
            variables = [each for each in variables if each.name not in left_out]
            prepared = prepared.without(left_out)
        if not any(each.varies for each in variables if each.name not in roles.keep):
            self._check_enough(wall.people / 5, len(kinds))  # Noise may hide what varies.
            raise prepared.roles.nothing_to_cluster()
        events = drawn_together(plan, variables)
        return prepared, fit_synthesizer(wall, variables, events, groups, 1 / self.job.max_risk)

    def _types(self, columns: Sequence[Kind], plan: Plan, wall: Wall) -> pa.Schema:
        """The source's own or, for what a summary makes, those that suit it."""
        made = {kind.name for table in plan.tables for kind in table.made()}
        types = {}
        for kind in columns:
            is_source = kind.name in self.request.schema.names and kind.name not in made
            declared = (self.request.schema if is_source else wall.schema).field(kind.name).type
            declared = kind.typed(declared if is_source else value_type(declared))
            types[kind.name] = pa.int64() if kind.name in plan.counts else declared
        return pa.schema((n, pa.float64() if t == pa.null() else t) for n, t in types.items())

    def _check_enough(self, people: float, columns: int) -> None:
        if not self.budget:
            return
        epsilon, limit, mends = self.budget.epsilon, self.job.max_risk, []
        if people * limit >= 1 and self._needed(people, columns) <= epsilon:
            return
        if people * limit >= 2:
            needed = 2 * self._needed(people, max(columns, len(self.request.roles.private)))
            mends.append(
                f"give --epsilon {_rounded_up(max(needed, 2 * epsilon)):g}, which protects less"
            )
        if people >= Microaggregate.size and not self.recipe:
            mends.append("release real rows in groups with --method microaggregate")
        mends.append("bring more people" + ", or raise --max-risk" * (people * limit < 2))
        if person := ",".join(self.request.person):  # A CSV's `email` may be a yes or no.
            mends.append(f"give another --person, if {person!r} doesn't tell people apart")
        raise RiskTooHigh(
            f"Not published: there are too few people to show through the noise at --epsilon "
            f"{epsilon:g} and --max-risk {limit:g}. To mend that, {'; or '.join(mends)}."
        )

    def _needed(self, people: float, columns: int) -> float:
        assert self.budget
        return epsilon_needed(people, columns, self.budget.delta, not self.recipe)


def apart(kinds: Sequence[Kind]) -> list[Kind]:
    """With a summary's shares as a number each. Together they keep its weight."""
    columns: list[Kind] = []
    for kind in kinds:
        if isinstance(kind, Shares):
            weight = min(kind.weight / math.sqrt(len(kind.parts)), 1)
            columns += [Number(name=name, weight=weight, pinned=True) for name in kind.parts]
        else:
            columns.append(kind)
    return columns


def _rounded_up(value: float) -> float:
    unit = 10.0 ** math.floor(math.log10(value))
    return math.ceil(value / unit) * unit
