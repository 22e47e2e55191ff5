"""What each command returns. The JSON report is these fields, under these names."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from ppdm_dask.attacks import Audit
from ppdm_dask.measures import Distortion, Quality
from ppdm_dask.report.picture import Picture


class Result:
    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_without_pictures)  # type: ignore[call-overload]

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False, default=str) + "\n"


def _without_pictures(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name != "picture"}


@dataclass(frozen=True)
class Column:
    name: str
    type: str
    role: str
    note: str
    missing: int | None = None  # None if the column wasn't read.
    clipped: int = 0
    pooled: int = 0  # Rows whose category is too rare to name.
    drift: float | None = None  # In fitted standard deviations; None unless a key was reused.


@dataclass(frozen=True)
class Risk:
    reidentification: float
    limit: float
    reason: str
    basis: str
    smallest_cell: int | None  # The fewest rows that look alike, if the method makes groups.
    person: str | None  # The column that was taken to tell people apart.
    rows_per_person: float
    attacks: Audit

    @property
    def is_acceptable(self) -> bool:
        return self.reidentification <= self.limit


@dataclass(frozen=True)
class Assessment:
    method: str
    risk: Risk
    clustering: Quality
    distortion: Distortion
    picture: Picture = field(repr=False)


@dataclass(frozen=True)
class Report(Assessment, Result):
    published: bool
    refusal: str | None
    rows: int
    source: str
    destination: str
    columns: list[Column]
    key_fingerprint: str | None
    settings: dict[str, Any]
    versions: dict[str, str]


@dataclass(frozen=True)
class Comparison(Result):
    methods: list[Assessment]
    skipped: dict[str, str]  # Methods that don't suit the table, and why.
    rows: int
    source: str
    columns: list[Column]
    settings: dict[str, Any]
    versions: dict[str, str]

    @property
    def best(self) -> Assessment | None:
        """The safe method with the least excess cost. Of two that tie, the longer chain."""
        safe = [method for method in self.methods if method.risk.is_acceptable]
        return min(safe, key=_rank, default=None)

    def to_dict(self) -> dict[str, Any]:
        return {"best": self.best and self.best.method} | super().to_dict()


def _rank(method: Assessment) -> tuple[float, int]:
    cost = method.clustering.excess_cost
    return round(method.clustering.error_rate if cost is None else cost, 3), -len(method.method)


@dataclass(frozen=True)
class Inspection(Result):
    rows: int
    files: int
    columns: list[Column]
    person: str | None
    rows_per_person: float


@dataclass(frozen=True)
class Labelling(Result):
    rows: int
    sampled: int
    clusters: int  # As asked for. There are fewer if the release has fewer distinct rows.
    sizes: dict[int, int]


@dataclass(frozen=True)
class Portrait:
    cluster: Any
    size: int
    means: dict[str, float | str | None]  # A date's mean is ISO text, in UTC.
    commonest: dict[str, dict[str, float]]  # For each text column, values and their shares.


@dataclass(frozen=True)
class Linkage(Result):
    rows: int
    unlabelled_rows: int
    unknown_pseudonyms: int
    conflicting_labels: int
    clusters: list[Portrait]
