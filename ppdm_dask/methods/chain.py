"""Steps in a row, as `--method` names them, and the one loop that fits them to any rows."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import dask
import numpy as np

from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.tall import reduce_rows
from ppdm_dask.methods import FIRST_STEPS, STEPS, name_of
from ppdm_dask.methods.step import Inputs, Step
from ppdm_dask.settings import build
from ppdm_dask.summary import Array, Summary, summarise

Method = str | Mapping[str, Any] | Sequence[str | Mapping[str, Any]]

_JOIN = re.compile(r"(?<![0-9.][eE])\+|\+(?![0-9])")  # Every + but that of 1e+3.


@dataclass(frozen=True, repr=False)
class Chain:
    steps: tuple[Step, ...]

    @classmethod
    def parse(cls, method: Method) -> Chain:
        """From text such as `svd:rank=3+shear`, or from a list of such texts and of tables."""
        specs: list[str | Mapping[str, Any]] = []
        for item in [method] if isinstance(method, str | Mapping) else method:
            specs += _JOIN.split(item) if isinstance(item, str) else [item]
        if not specs or any(isinstance(spec, str) and not spec.strip() for spec in specs):
            raise InputError("The method has an empty step. Join steps with +, as in svd+shear.")
        steps = tuple(build("step", spec, STEPS | FIRST_STEPS) for spec in specs)
        for step in steps:
            step.check()
        names = list(map(name_of, steps))
        if "synthesize" in names[1:]:
            raise InputError(f"synthesize must be the first step, as in synthesize+{names[0]}.")
        if "encode" in names and (names[0] != "synthesize" or "encode" in names[2:]):
            raise InputError("encode must follow synthesize. Other methods encode by themselves.")
        return cls(steps)

    def tables(self) -> list[dict[str, Any]]:
        """Every parameter of every step, in the form that `parse` reads."""
        return [{"step": name_of(step), **_parameters(step)} for step in self.steps]

    def __str__(self) -> str:
        return "+".join(map(_describe, self.steps))

    def apply(self, block: Array, rng: np.random.Generator | None) -> Array:
        for step in self.steps:
            block = step.apply(block, rng)
        return block

    def output_names(self, names: list[str]) -> list[str]:
        for step in self.steps:
            names = step.output_names(names)
        return names

    @property
    def draws_per_row(self) -> bool:
        return any(step.draws_per_row for step in self.steps)


def _parameters(step: Any) -> dict[str, Any]:
    return {field.name: getattr(step, field.name) for field in dataclasses.fields(step)}


def _describe(step: Step) -> str:
    defaults = _parameters(type(step)())
    changed = ",".join(
        f"{name}={'/'.join(map(str, value)) if isinstance(value, list) else value}"
        for name, value in _parameters(step).items()
        if value != defaults[name]
    )
    return name_of(step) + (f":{changed}" if changed else "")


class Rows(Protocol):
    """What a step is fitted on."""

    def sample(self) -> Array: ...

    def summary(self, kind: type[Summary]) -> Any:
        """Of all rows. For rows that aren't in memory, it takes a pass."""

    def after(self, step: Step) -> Rows: ...


@dataclass(frozen=True, repr=False)
class Matrix:
    """Rows in a NumPy or a Dask array, after some `steps`. Its sample is all of them."""

    values: Any
    secret: Secret
    steps: tuple[Step, ...] = ()

    def sample(self) -> Array:
        return Chain(self.steps).apply(self.values, self.secret.rng("noise while fitting"))

    def summary(self, kind: type[Summary]) -> Any:
        rows = self.sample()
        return reduce_rows(rows, kind) if dask.is_dask_collection(rows) else summarise(kind, rows)

    def after(self, step: Step) -> Matrix:
        return Matrix(self.values, self.secret, (*self.steps, step))


def fit_step(step: Step, rows: Rows, inputs: Inputs, rng: np.random.Generator) -> None:
    summary = rows.sample() if step.needs == "sample" else step.needs and rows.summary(step.needs)
    step.learn(summary, inputs, rng)
    step.restore(step.state())  # Exactly as a later run will find it in the key.


def fit_chain(chain: Chain, rows: Rows, inputs: Inputs, secret: Secret) -> None:
    """Fits each step on what the one before it puts out."""
    for index, step in enumerate(chain.steps):
        fit_step(step, rows, inputs, secret.rng("fit", index))
        rows, inputs = rows.after(step), Inputs.named(step.output_names(inputs.names))
