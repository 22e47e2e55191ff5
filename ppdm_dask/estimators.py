"""Every step as a scikit-learn transformer over NumPy, pandas, Dask arrays and Dask dataframes."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
from xxhash import xxh3_128_digest

from ppdm_dask import methods
from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.tall import by_rows, finite, reduce_rows
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.measures.tables import matrices, sampled
from ppdm_dask.methods.step import Inputs, Step
from ppdm_dask.settings import checked
from ppdm_dask.summary import Array, slabs, summarise

RandomState = int | np.random.RandomState | np.random.Generator | None


class Transformer(TransformerMixin, BaseEstimator):
    """Fits a step and applies it. What comes out is the kind of container that went in.

    Dask input is fitted at once, and transformed lazily. Nothing is encoded or z-scored.
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        step, values = self._new_step(), self._validated(X, reset=True)
        seed = getattr(self, "random_state", None)
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(32))
        secret, summary = Secret.from_seed(seed), None
        if step.needs == "sample":
            _, [summary] = sampled(matrices(values), DEFAULT_SAMPLE, secret.rng("sample"))
        elif step.needs and dask.is_dask_collection(values):
            summary = reduce_rows(values, step.needs)
        elif step.needs:
            summary = summarise(step.needs, values)
        step.learn(summary, Inputs.named(self._input_names()), secret.rng("fit"))
        self._step, self._noise = step, secret.derive("noise")
        self.__dict__.update({name: v for name, v in vars(step).items() if name.endswith("_")})
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self, "_step")
        values, names = self._validated(X, reset=False), list(self.get_feature_names_out())
        if hasattr(X, "columns") and names == self._input_names():
            names = list(X.columns)  # They may be other than text.
        of_block = partial(_transform_block, self._step, self._noise, len(names))
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(of_block(values), X.index, names, copy=False)
        if not dask.is_dask_collection(X):
            return of_block(values)
        if hasattr(X, "map_partitions"):
            meta = pd.DataFrame(index=X._meta.index, columns=names, dtype=np.float64)
            return X.map_partitions(partial(_transform_frame, of_block, names), meta=meta)
        chunks = (values.chunks[0], (len(names),))
        return values.map_blocks(of_block, chunks=chunks, meta=np.empty((0, 0)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        check_is_fitted(self, "_step")
        names = self._input_names() if input_features is None else list(input_features)
        if len(names) != self.n_features_in_:
            raise InputError("input_features should have length equal to the number of features.")
        if hasattr(self, "feature_names_in_") and names != self._input_names():
            raise InputError("input_features is not equal to feature_names_in_.")
        return np.array(self._step.output_names(names), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # A row's noise depends on the rows that it comes with, so that no two batches share it.
        tags.non_deterministic = bool(getattr(self, "draws_per_row", False))
        return tags

    def _new_step(self) -> Step:
        name = methods.name_of(self)
        kind = methods.STEPS[name]
        parameters = {field.name: getattr(self, field.name) for field in fields(kind)}  # type: ignore[arg-type]
        step = kind(**checked(name, kind, parameters))
        step.check()
        return step

    def _input_names(self) -> list[str]:
        unnamed = (f"x{number}" for number in range(self.n_features_in_))
        return list(getattr(self, "feature_names_in_", unnamed))

    def _validated(self, X: Any, reset: bool) -> Any:
        if not dask.is_dask_collection(X):  # Transforming checks each slab while it is in cache.
            return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=reset)
        is_frame = hasattr(X, "map_partitions")
        array = by_rows(X.to_dask_array() if is_frame else X)
        empty = X._meta if is_frame else np.empty((0, array.shape[1]))
        validate_data(self, empty, reset=reset, skip_check_array=True)
        return array


def _transform_frame(
    of_block: Callable[..., Array], names: list[Any], frame: pd.DataFrame
) -> pd.DataFrame:
    # By its index, as Dask renumbers a partition when only some partitions are computed.
    place = int(pd.util.hash_pandas_object(frame.index[:1]).sum())
    return pd.DataFrame(of_block(finite(frame), (place,)), frame.index, names, copy=False)


def _transform_block(
    step: Step, noise: Secret, width: int, block: Array, block_id: Any = (0,)
) -> Array:
    result = np.empty((len(block), width), order="F")
    for rows in slabs(*block.shape):
        slab, rng = finite(np.asfortranarray(block[rows])), None
        if step.draws_per_row:
            rng = noise.rng(int(block_id[0]), rows.start, xxh3_128_digest(slab.T.data))
        result[rows] = step.apply(slab, rng)
    return result


class Fuzzy(Transformer, methods.Fuzzy):
    __doc__ = methods.Fuzzy.__doc__


class SVD(Transformer, methods.SVD):
    __doc__ = methods.SVD.__doc__


class PCA(Transformer, methods.PCA):
    __doc__ = methods.PCA.__doc__


class LU(Transformer, methods.LU):
    __doc__ = methods.LU.__doc__


@dataclass(eq=False, repr=False)
class Shear(Transformer, methods.Shear):
    __doc__ = methods.Shear.__doc__
    random_state: RandomState = None


@dataclass(eq=False, repr=False)
class Rotate(Transformer, methods.Rotate):
    __doc__ = methods.Rotate.__doc__
    random_state: RandomState = None


@dataclass(eq=False, repr=False)
class Project(Transformer, methods.Project):
    __doc__ = methods.Project.__doc__
    random_state: RandomState = None


@dataclass(eq=False, repr=False)
class Noise(Transformer, methods.Noise):
    __doc__ = methods.Noise.__doc__
    random_state: RandomState = None


@dataclass(eq=False, repr=False)
class Microaggregate(Transformer, methods.Microaggregate):
    __doc__ = methods.Microaggregate.__doc__
    random_state: RandomState = None
