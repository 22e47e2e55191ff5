"""A run's settings, from Python, from options or from a TOML file."""

import csv
import os
import re
import tomllib
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    ValidationError,
    field_validator,
)

from ppdm_dask.columns.encoding import Categories
from ppdm_dask.errors import InputError, unknown
from ppdm_dask.location import Location, PathLike
from ppdm_dask.measures.algorithms import MAX_CLUSTERS, Algorithm
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.methods.chain import Chain
from ppdm_dask.settings import Lowercase, Numeric, complaint

DEFAULT_METHOD = "microaggregate+rotate"
MAX_SAMPLE = 1_000_000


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


Names = Annotated[
    tuple[str, ...], BeforeValidator(_names), AfterValidator(lambda x: tuple(dict.fromkeys(x)))
]
File = Annotated[str, BeforeValidator(_path)]
Reports = Annotated[
    tuple[Annotated[File, AfterValidator(_report_path)], ...], BeforeValidator(_listed)
]
Clusters = Annotated[int, Field(ge=1, le=MAX_CLUSTERS), Numeric]


class Job(BaseModel, frozen=True, extra="forbid"):
    """Frozen and checked. Each field is the option of the same name in docs/commands.md."""

    method: str | dict[str, Any] | tuple[str | dict[str, Any], ...] = DEFAULT_METHOD
    private: Annotated[Names, Field(min_length=1)] | None = None
    keep: Names = ()
    drop: Names = ()
    pseudonym: str | None = None
    person: str | None = None
    label: str | None = None
    categories: Annotated[Categories, Lowercase] | None = None
    standardize: bool = True
    clusters: Clusters | None = None
    algorithm: str | dict[str, Any] = "kmeans"
    sample: Annotated[int, Field(ge=100, le=MAX_SAMPLE), Numeric] = DEFAULT_SAMPLE
    max_risk: Annotated[float, Field(ge=0, le=1), Numeric] = 0.05
    key: File | None = None
    report: Reports = ()
    exact_ranks: bool = False
    scheduler: Annotated[str, Field(min_length=1)] | None = None
    overwrite: bool = False

    def __init__(self, **settings: Any) -> None:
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

    @field_validator("person")
    @classmethod
    def _none_in_any_case(cls, name: str | None) -> str | None:
        return "none" if name and name.lower() == "none" else name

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
            raise InputError(f"Can't read the job file {location}: {error.strerror}.") from None
        except UnicodeDecodeError:
            raise InputError(f"The job file {location} is not UTF-8. Save it as UTF-8.") from None
        except (tomllib.TOMLDecodeError, InputError) as error:
            raise InputError(f"In the job file {location}: {error}") from None

        def beside(file: str) -> str:
            is_absolute = "://" in file or os.path.isabs(os.path.expanduser(file))
            return file if is_absolute or not file else str(location.parent / file)

        return job.updated(key=job.key and beside(job.key), report=list(map(beside, job.report)))

    def updated(self, **settings: Any) -> Self:
        """A copy with these settings on top."""
        return type(self)(**self.given() | settings)

    def given(self) -> dict[str, Any]:
        """The settings that were stated, and not left at their defaults."""
        return {name: getattr(self, name) for name in self.model_fields_set}
