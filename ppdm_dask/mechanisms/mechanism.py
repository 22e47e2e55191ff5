"""What a mechanism is. A release goes: fit, judge, write."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ppdm_dask.columns.kinds import Number, Style
from ppdm_dask.columns.roles import Roles, unnamed
from ppdm_dask.encoding import Encoding
from ppdm_dask.errors import InputError
from ppdm_dask.job import Job
from ppdm_dask.keys.ledger import Ledger
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location
from ppdm_dask.measures import Distortion
from ppdm_dask.measures.quality import Preview
from ppdm_dask.mechanisms.description import Description
from ppdm_dask.mechanisms.guarantee import Guarantee
from ppdm_dask.mechanisms.recipe import Recipe
from ppdm_dask.methods.chain import Chain
from ppdm_dask.people.dataset import Dataset
from ppdm_dask.people.plan import Plan
from ppdm_dask.planning.kinds import find_row_numbers
from ppdm_dask.planning.planner import Prepared
from ppdm_dask.privacy.wall import Wall
from ppdm_dask.publish.output import Parts, Role


@dataclass(frozen=True, repr=False)
class Batch:
    """The circumstances of one run."""

    job: Job  # Completed from the key.
    secret: Secret  # The key's.
    fresh: Secret  # Of this run alone, and never stored.
    cleanup: ExitStack  # Closed when the run ends.
    recipe: Recipe | None = None  # The key's, unless this is its first batch.
    ledger: Ledger | None = None  # None if there is no key.
    destination: str = ""

    def style(self, chain: Chain) -> Style:
        return Style(self.job.categories or chain.steps[0].categories, self.job.standardize)


@dataclass(frozen=True)
class Written:
    parts: Parts
    columns: dict[str, Role]
    notes: dict[str, Any] = field(default_factory=dict)  # For the manifest, and so public.


class Choices(NamedTuple):
    plan: Plan
    encoding: Encoding
    description: Description


def without_empty(
    prepared: Prepared, encoding: Encoding, sample: pa.Table, rate: float
) -> tuple[Prepared, Encoding]:
    """Without the columns that only number real rows, or have no value to name."""
    kinds, wall = encoding.columns, Wall.exact(sample)
    deviations = {k.name: k.deviation for k in kinds if isinstance(k, Number) and k.varies}
    empty = find_row_numbers(wall, deviations, kinds, prepared.roles, rate) | unnamed(kinds)
    return prepared.without(empty), encoding.without(empty)


def roles_in_release(roles: Roles, numbers: Sequence[str]) -> dict[str, Role]:
    """The release's columns, in order."""
    columns: dict[str, Role] = {roles.pseudonym: "pseudonym"} if roles.pseudonym else {}
    named: list[tuple[str, Role]] = [(name, "private") for name in numbers]
    for name, role in [*named, *((name, "keep") for name in roles.keep)]:
        if name in columns:
            raise InputError(f"The release would have two columns named {name!r}. Rename that one.")
        columns[name] = role
    return columns


class Fitted(ABC):
    """A method that has been fitted to a source, and is ready to make rows."""

    recipe: Recipe
    description: Description  # For the owner.
    rows: int  # That the release will have.
    is_proven = False  # Whether its guarantee holds by construction, with no need to be judged.

    @staticmethod
    @abstractmethod
    def check(job: Job) -> None:
        """Raise InputError for an option that this mechanism would ignore."""

    @classmethod
    @abstractmethod
    def of(cls, chain: Chain, data: Dataset, batch: Batch) -> Self:
        """Raises RiskTooHigh if no release could keep the mechanism's promise."""

    @staticmethod
    @abstractmethod
    def choose(chain: Chain, data: Dataset, batch: Batch) -> Choices:
        """What a release would make of the columns, even if it would then be refused."""

    @abstractmethod
    def preview(self) -> Preview:
        """The sampled people, and what an analyst would cluster in their place."""

    @abstractmethod
    def guarantee(self) -> Guarantee:
        """What the release can promise. It may change once the rows have been written."""

    @abstractmethod
    def distortion(self) -> Distortion:
        """The papers' measures: over all rows once they have been written or measured."""

    @abstractmethod
    def write(self, folder: Location) -> Written: ...
