"""A run's settings, from Python, from options or from a TOML file."""

import csv
import errno
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    ValidationError,
    field_validator,
)

from ppdm_dask.columns.kinds.kind import Categories
from ppdm_dask.columns.pins import Pins, by_name
from ppdm_dask.errors import InputError, store_failure, unknown
from ppdm_dask.location import Location, PathLike
from ppdm_dask.measures.algorithms import MAX_CLUSTERS, Algorithm
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.methods.chain import Chain
from ppdm_dask.people.identify import NO_PERSON
from ppdm_dask.people.summaries import AUTO, parse_summaries
from ppdm_dask.settings import Lowercase, Numeric, complaint
from ppdm_dask.sources.where import Condition

DEFAULT_METHOD = "synthesize"
MAX_SAMPLE = 1_000_000
MAX_ROWS = 10**11
SAMPLE_CELLS, FEWEST_SAMPLED = 2_000_000, 6_000


def _names(value: Any) -> Any:
    if isinstance(value, str):
        value = [
            name.strip()
            for name in next(csv.reader([value], skipinitialspace=True))
            if name.strip()
        ]
    return value


def _path(value: Any) -> Any:
    path = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(path, str) and re.search(r"[\x00-\x1f]", path):
        raise ValueError("has a control character; write a Windows path in 'single quotes'")
    return path


def _report_path(path: str) -> str:
    if not path.lower().endswith((".json", ".html")):
        raise ValueError("should end in .json or .html")
    return path


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _sources(value: Any) -> Any:
    return [_path(each) for each in (value if isinstance(value, list | tuple) else [value])]


def _counts(value: Any) -> Any:
    counts = _names(value) if isinstance(value, str) else value
    return counts[0] if isinstance(counts, list | tuple) and len(counts) == 1 else counts


def _pins(value: Any) -> Any:
    return (
        value if isinstance(value, Mapping) else by_name(_listed(value), "--column", "income=log")
    )


def _summaries(value: Any) -> Any:
    if isinstance(value, Mapping):
        return value
    asked = [text for text in _listed(value) if str(text).strip().lower() != AUTO]
    return by_name(asked, "--summarise", "amount=sum/mean, or auto")


def _day(value: Any) -> Any:
    try:
        return value if isinstance(value, date) else date.fromisoformat(str(value).strip())
    except ValueError:
        raise ValueError("should be a date like 2026-01-31") from None


def _named_sources(sources: Sequence[Any]) -> list[str]:
    return [each if isinstance(each, str) else f"a {type(each).__name__}" for each in sources]


Names = Annotated[tuple[str, ...], BeforeValidator(_names)]
Epsilon = Annotated[float, Field(ge=0.001, le=200), Numeric]
File = Annotated[str, BeforeValidator(_path)]
Reports = Annotated[
    tuple[Annotated[File, AfterValidator(_report_path)], ...], BeforeValidator(_listed)
]
Clusters = Annotated[int, Field(ge=1, le=MAX_CLUSTERS), Numeric]


class Job(BaseModel, frozen=True, extra="forbid"):
    """A run's settings, frozen and checked.

    Each field is the option of the same name of `ppdm release`, with `_` for `-`. An option that
    may be repeated takes a list, and `--column` and `--summarise` also take a mapping by name.

    Example:
        >>> job = Job(keep="region", columns={"income": "log"}, where=["age>=18"])
        >>> job.updated(epsilon=0.5).keep
        ('region',)
    """

    method: str | dict[str, Any] | tuple[str | dict[str, Any], ...] = DEFAULT_METHOD
    private: Annotated[Names, Field(min_length=1)] | None = None
    keep: Names = ()
    drop: Names = ()
    pseudonym: str | None = None
    person: Annotated[Names, Field(min_length=1)] | None = None
    label: str | None = None
    columns: Annotated[dict[str, str | dict[str, Any]], BeforeValidator(_pins)] = {}
    summarise: Annotated[dict[str, str | list[str]], BeforeValidator(_summaries)] | None = None
    as_of: Annotated[date, BeforeValidator(_day)] | None = None
    join: Annotated[
        tuple[Any, ...], BeforeValidator(_sources), PlainSerializer(_named_sources)
    ] = ()
    where: Annotated[tuple[str, ...], BeforeValidator(_listed)] = ()
    epsilon: Epsilon | None = None
    budget: Epsilon | None = None
    rows: Annotated[int, Field(ge=1, le=MAX_ROWS), Numeric] | None = None
    categories: Annotated[Categories, Lowercase] | None = None
    standardize: bool = True
    clusters: Annotated[Clusters | tuple[Clusters, ...], BeforeValidator(_counts)] | None = None
    algorithm: str | dict[str, Any] = "kmeans"
    sample: Annotated[int, Field(ge=100, le=MAX_SAMPLE), Numeric] = DEFAULT_SAMPLE
    max_risk: Annotated[float, Field(ge=0, le=1), Numeric] = 0.05
    key: File | None = None
    report: Reports = ()
    exact_ranks: bool = False
    scheduler: Annotated[str, Field(min_length=1)] | None = None
    overwrite: bool = False

    def __init__(self, **settings: Any) -> None:
        settings = _with_columns(settings)
        for name in settings:
            if name not in Job.model_fields:
                raise unknown("setting", name, Job.model_fields)
        try:
            super().__init__(**settings)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            raise InputError(f"{name} = {settings[name]!r}: {complaint(error)}.") from None
        Chain.parse(self.method)
        Algorithm.parse(self.algorithm)
        Pins.parse(self.columns)
        parse_summaries(self.summarise or {})
        for condition in self.where:
            Condition.parse(condition)

    @field_validator("person")
    @classmethod
    def _none_in_any_case(cls, names: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return (NO_PERSON,) if names and ",".join(names).lower() == NO_PERSON else names

    @property
    def person_columns(self) -> tuple[str, ...] | None:
        """None if they are left to be found, and none if each row is a person."""
        return () if self.person == (NO_PERSON,) else self.person

    @property
    def cluster_counts(self) -> tuple[int, ...]:
        given = self.clusters or ()
        return (given,) if isinstance(given, int) else tuple(sorted(set(given)))

    def sample_size(self, width: int) -> int:
        """Judging holds the sample many times over, so unless it is given a wide one is shorter."""
        fitting = max(SAMPLE_CELLS // max(width, 1), FEWEST_SAMPLED)
        return self.sample if "sample" in self.given() else min(self.sample, fitting)

    def naming(self, columns: Sequence[str]) -> Self:
        """With names whole again that were split at a comma of their own, as `P(total, 90)` is."""
        lists = {name: getattr(self, name) for name in ("private", "keep", "drop", "person")}
        return self.updated(
            **{name: _whole(names, columns) for name, names in lists.items() if names}
        )

    @classmethod
    def from_file(cls, path: PathLike) -> Self:
        """Relative paths in the file start from the file's folder, wherever the job is run."""
        location = Location.parse(path)
        try:
            table = tomllib.loads(location.read().decode("utf-8-sig"))
            settings = {name.strip().lower().replace("-", "_"): table[name] for name in table}
            if len(settings) < len(table):
                raise InputError("One setting is given twice, in two spellings.")
            if isinstance(settings.get("no_standardize"), bool) and "standardize" not in settings:
                settings["standardize"] = not settings.pop("no_standardize")
            job = cls(**settings)
        except OSError as error:
            if error.errno == errno.EIO:  # The store failed, so a retry may mend it.
                raise store_failure(error) from None
            raise InputError(f"Can't read the job file {location}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"The job file {location} is not UTF-8. Save it as UTF-8.") from None
        except (tomllib.TOMLDecodeError, InputError) as error:
            raise InputError(f"In the job file {location}: {error}") from None

        def beside(file: str) -> str:
            is_absolute = "://" in file or os.path.isabs(os.path.expanduser(file))
            return file if is_absolute or not file else str(location.parent / file)

        paths = {"report": list(map(beside, job.report)), "join": list(map(beside, job.join))}
        return job.updated(key=job.key and beside(job.key), **paths)

    def updated(self, **settings: Any) -> Self:
        """A copy with these settings on top."""
        return type(self)(**self.given() | _with_columns(settings))

    def given(self) -> dict[str, Any]:
        """The settings that were stated, and not left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}


def _with_columns(settings: dict[str, Any]) -> dict[str, Any]:
    """The option is --column, and a job file's table of them is [columns]."""
    if "column" in settings and "columns" in settings:
        raise InputError("Give column or columns, and not both.")
    return {"columns" if name == "column" else name: value for name, value in settings.items()}


def _whole(pieces: Sequence[str], columns: Sequence[str]) -> list[str]:
    with_commas = {tuple(_names(name)): name for name in columns if "," in name}
    names, at = [], 0
    while at < len(pieces):
        runs = (tuple(pieces[at:stop]) for stop in range(len(pieces), at, -1) if with_commas)
        run = next((run for run in runs if run in with_commas), (pieces[at],))
        names.append(with_commas.get(run, pieces[at]))
        at += len(run)
    return list(dict.fromkeys(names))
