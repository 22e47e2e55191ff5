"""The key file: the secret, and everything that was fitted. docs/key.md describes the format."""

import hashlib
import json
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from ppdm_dask.columns.encoding import Encoding
from ppdm_dask.columns.kinds import kind_of
from ppdm_dask.errors import InputError, RunError
from ppdm_dask.job import Job
from ppdm_dask.keys.secret import Secret
from ppdm_dask.location import Location
from ppdm_dask.methods.chain import Chain

FORMAT = 1


class _Stored(BaseModel, extra="forbid", defer_build=True):
    format: Literal[1]
    secret: Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
    keep: list[str]
    pseudonym: str | None
    person: str | None
    left_out: dict[str, str]
    encoding: Encoding
    method: list[dict[str, Any]]
    fitted: list[dict[str, Any]]


@dataclass(frozen=True, repr=False)
class Key:
    secret: Secret
    encoding: Encoding
    chain: Chain
    keep: tuple[str, ...]
    pseudonym: str | None
    person: str | None  # As it was given, and None if it was left to be found.
    left_out: dict[str, str]

    @classmethod
    def read(cls, file: Location) -> "Key":
        # No message quotes the parser, whose errors would show the file's content.
        try:
            content = json.loads(file.read())
            if content["format"] > FORMAT:
                raise InputError(f"The key {file} is from a newer ppdm. Upgrade ppdm-dask.")
            intact = content.pop("checksum") == _checksum(content)
            stored = _Stored(**content)
        except OSError as error:
            raise InputError(
                f"Can't read the key {file}: {error.strerror or 'not found'}."
            ) from None
        except (json.JSONDecodeError, UnicodeError, ValidationError, LookupError, TypeError):
            intact = False
        if not intact:
            raise InputError(f"{file} is not a ppdm key, or is damaged. Restore it from a backup.")
        chain = Chain.parse(stored.method)
        for step, state in zip(chain.steps, stored.fitted, strict=True):
            step.restore(state)
        return cls(
            Secret(bytes.fromhex(stored.secret)),
            stored.encoding,
            chain,
            keep=tuple(stored.keep),
            pseudonym=stored.pseudonym,
            person=stored.person,
            left_out=stored.left_out,
        )

    def write(self, file: Location) -> None:
        content = {
            "format": FORMAT,
            "secret": self.secret.value.hex(),
            "keep": self.keep,
            "pseudonym": self.pseudonym,
            "person": self.person,
            "left_out": self.left_out,
            "encoding": self.encoding.model_dump(),
            "method": self.chain.tables(),
            "fitted": [step.state() for step in self.chain.steps],
        }
        text = json.dumps(content | {"checksum": _checksum(content)})
        try:
            file.write_private(text.encode(), replace=False)
        except FileExistsError:
            raise RunError(
                f"Another run created the key {file} first, so this one published nothing. "
                "Run again to use that key."
            ) from None

    def complete(self, job: Job) -> Job:
        """The job with what it leaves unsaid taken from the key, which it must not contradict."""
        ours = {
            "method": self.chain.tables(),
            "private": self.encoding.sources,
            "keep": self.keep,
            "pseudonym": self.pseudonym,
            "person": self.person or job.person,
            "categories": self.encoding.categories,
            "standardize": self.encoding.standardize,
        }
        for name, theirs in job.given().items():
            if name in ours and theirs is not None and not _same(name, theirs, ours[name]):
                shown = str(self.chain) if name == "method" else ours[name] or "none"
                raise _contradiction(f"was made with {name} = {shown!r}")
        transformed = [*self.encoding.sources, self.pseudonym]
        for name in [*job.drop, *filter(None, [job.label])]:
            if name in transformed or (name in self.keep and name in job.drop):
                raise _contradiction(f"releases the column {name!r}")
        return job.updated(**ours)

    def check_columns(self, schema: pa.Schema) -> None:
        for name in [*self.encoding.sources, *self.keep, *filter(None, [self.pseudonym])]:
            if name not in schema.names:
                raise InputError(
                    f"The source lacks the column {name!r}, which the key was made with. "
                    "Add the column, or start a new key."
                )
        for column in self.encoding.columns:
            found = schema.field(column.name).type
            if kind_of(found) != column.kind and found != pa.null():
                raise InputError(
                    f"Column {column.name!r} is {found}, but was a {column.kind} when the key was "
                    "made. Convert the column, or start a new key."
                )


def _same(name: str, theirs: Any, ours: Any) -> bool:
    if name == "method":
        return bool(Chain.parse(theirs).tables() == ours)
    return bool(set(theirs) == set(ours) if name in ("private", "keep") else theirs == ours)


def _contradiction(fact: str) -> InputError:
    return InputError(f"The settings contradict the key, which {fact}. Match it, or use a new key.")


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
