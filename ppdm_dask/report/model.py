"""What each command returns. The JSON report is these fields, under these names."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from ppdm_dask.linking.labels import Segment
from ppdm_dask.linking.portraits import Portrait, Trait
from ppdm_dask.measures import Distortion, Quality
from ppdm_dask.measures.fidelity import Fidelity
from ppdm_dask.mechanisms.description import Column, People
from ppdm_dask.mechanisms.guarantee import Privacy, Risk
from ppdm_dask.report.picture import Picture

OWNER_ONLY = (
    "For the data's owner only: these labels and descriptions are made from the real rows, and no "
    "guarantee covers them."
)


class Result:
    def to_dict(self) -> dict[str, Any]:
        return asdict(self, dict_factory=_without_pictures)  # type: ignore[call-overload]

    def to_json(self) -> str:
        return json.dumps(self.to_dict(), indent=2, allow_nan=False, default=str) + "\n"


def _without_pictures(fields: list[tuple[str, Any]]) -> dict[str, Any]:
    return {name: value for name, value in fields if name != "picture"}


@dataclass(frozen=True)
class Assessment:
    method: str
    risk: Risk
    privacy: Privacy
    clustering: Quality
    fidelity: Fidelity | None  # None if the released rows are real ones.
    distortion: Distortion
    picture: Picture = field(repr=False)
    # Over repeated runs, `clustering` has the means, and this each one's standard deviation.
    spread: dict[str, float] = field(default_factory=dict)

    @property
    def is_proven(self) -> bool:
        return self.privacy.epsilon is not None


@dataclass(frozen=True)
class Provenance:
    """What is needed to repeat a run."""

    source: str
    snapshot: str | None  # The version that was read, if the source has versions.
    date: str
    settings: dict[str, Any]
    versions: dict[str, str]


@dataclass(frozen=True)
class Report(Provenance, Result):
    method: str
    published: bool
    refusal: str | None
    destination: str
    rows: int = 0  # Of the release.
    key_fingerprint: str | None = None
    # These are None, or empty, if the release was refused before there was a fit to judge.
    risk: Risk | None = None
    privacy: Privacy | None = None
    clustering: Quality | None = None
    fidelity: Fidelity | None = None  # Only under `synthesize`.
    distortion: Distortion | None = None
    people: People | None = None
    columns: list[Column] = field(default_factory=list)
    picture: Picture | None = field(default=None, repr=False)

    def to_dict(self) -> dict[str, Any]:
        return {"method": self.method} | super().to_dict()


@dataclass(frozen=True)
class Comparison(Provenance, Result):
    methods: list[Assessment]
    skipped: dict[str, str]  # Methods that don't suit the table, and why.
    rows: int
    people: People
    columns: list[Column]
    repeats: int = 1
    caveat: str | None = None  # What a release would need, to get these scores.

    @property
    def best(self) -> Assessment | None:
        """Of the safe methods, the one that keeps the clusters best, by the algorithm asked for.

        One with a proof comes first, unless its clusters are poor.
        """
        safe = [method for method in self.methods if method.risk.is_acceptable]
        return min(safe, key=_rank, default=None)

    def to_dict(self) -> dict[str, Any]:
        return {"best": self.best and self.best.method} | super().to_dict()


def _rank(method: Assessment) -> tuple[bool, bool, float, int]:
    quality = method.clustering
    cost = quality.excess_cost if quality.is_by_kmeans else None
    loss = round(1 - quality.ari if cost is None else cost, 3)
    # Of equals, the longer chain does more to hide people.
    return quality.is_poor, quality.is_poor or not method.is_proven, loss, -len(method.method)


@dataclass(frozen=True)
class Inspection(Result):
    rows: int
    files: int
    columns: list[Column]
    person: str | None
    rows_per_person: float
    people: People
    doubt: str | None  # Why a release would ask for --person.


@dataclass(frozen=True)
class Labelling(Result):
    rows: int
    sampled: int
    clusters: int  # As asked for or chosen. There are fewer if there are fewer distinct rows.
    sizes: dict[int, int]
    silhouettes: dict[int, float]  # Of each number of clusters that was tried, if none was given.
    portraits: list[Portrait]  # In real units, if the release says how to get them.


@dataclass(frozen=True)
class Linkage(Result):
    rows: int
    unlabelled_rows: int
    unknown_pseudonyms: int
    conflicting_labels: int
    clusters: list[Portrait]
    undescribed_clusters: int  # They have under 20 people, whom a description would give away.
    unmatched: dict[str, int]  # For each joined table, the people that it lacks.
    traits: list[list[Trait]]  # What sets each of `clusters` apart.
    # Of the rule that is learned after `synthesize`. Otherwise None, or empty.
    agreement: float | None  # The share of held-out labels that it reproduced.
    depends_on: list[str]  # The columns that decide a label, the most decisive first.
    segments: list[Segment]
    changed_columns: list[str]  # In which the people no longer look like the release's.
    as_of: str | None  # The day that recency and tenure counted back from.
    notice: str = OWNER_ONLY
