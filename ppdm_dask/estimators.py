"""Every step as a scikit-learn transformer over NumPy, pandas, Dask arrays and Dask dataframes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, Self

import dask
import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data
from xxhash import xxh3_128_digest

from ppdm_dask import methods
from ppdm_dask.engine.threads import map_on_threads
from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.pivots import lu_in_memory
from ppdm_dask.linalg.qr import RFactor
from ppdm_dask.linalg.tall import by_rows, finite, reduce_rows
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.measures.tables import matrices, sampled
from ppdm_dask.methods.fitting import fit_step
from ppdm_dask.methods.step import ColumnWise, Inputs, Step
from ppdm_dask.settings import checked
from ppdm_dask.summary import Array, Moments, Summary, slabs, summarise

RandomState = int | np.random.RandomState | np.random.Generator | None

LONG_ROW = 64


class _InMemory(TransformerMixin, BaseEstimator):
    """Fitting, and transforming NumPy and pandas. scikit-learn's `set_output` wraps the results."""

    # Whether every output is a weighted sum of all inputs, which BLAS computes on every core.
    _is_affine = False

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from X, of shape (n_samples, n_features). `y` is ignored."""
        values = self._validated(X, reset=True)
        return self._fit(values if dask.is_dask_collection(values) else finite(values))

    def transform(self, X: Any) -> Any:
        check_is_fitted(self, "_step")
        return self._like(X, self._mapping(in_parallel=True)(self._validated(X, reset=False)))

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        return self._like(X, self._fit_transform(self._validated(X, reset=True)))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The output's column names: the input's, or c1, c2, ... where they no longer apply."""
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

    def _fit(self, values: Any, summary: Any = None) -> Self:
        step, seed = self._new_step(), getattr(self, "random_state", None)
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(32))
        secret = Secret.from_seed(seed)
        rows = _Rows(values, secret, summary)
        fit_step(step, rows, Inputs.named(self._input_names()), secret.rng("fit"))
        self._step, self._noise = step, secret.derive("noise")
        self.__dict__.update({name: v for name, v in vars(step).items() if name.endswith("_")})
        return self

    def _fit_transform(self, values: Array) -> Array:
        return self._fit(values)._mapping(in_parallel=True)(values)  # Each checks what it reads.

    def _mapping(self, in_parallel: bool = False) -> Callable[..., Array]:
        if self._is_affine:
            return partial(_transform_at_once, self._step)
        in_parallel &= isinstance(self._step, ColumnWise)  # Others may have BLAS's threads.
        width = len(self.get_feature_names_out())
        each = map_on_threads if in_parallel else map
        return partial(_transform_by_slabs, self._step, self._noise, width, each)

    def _like(self, X: Any, result: Array) -> Any:
        if isinstance(X, pd.DataFrame):
            return pd.DataFrame(result, X.index, self._columns_for(X), copy=False)
        return result

    def _columns_for(self, X: Any) -> list[Any]:
        names, given = list(self.get_feature_names_out()), list(X.columns)
        # scikit-learn knows only names that are text. Others are kept where the columns are.
        is_unnamed = not any(isinstance(name, str) for name in given)
        return given if is_unnamed and names == self._input_names() else names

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
        values = X.to_numpy() if type(X) is pd.DataFrame else X
        if (
            type(values) is np.ndarray
            and values.dtype == np.float64
            and values.ndim == 2
            and values.size
        ):
            validate_data(self, X, reset=reset, skip_check_array=True)  # Only its names.
            return values
        if not dask.is_dask_collection(X):
            return validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
        is_frame = hasattr(X, "map_partitions")
        array = by_rows(X.to_dask_array() if is_frame else X)
        empty = X._meta if is_frame else np.empty((0, array.shape[1]))
        validate_data(self, empty, reset=reset, skip_check_array=True)
        return array


# Not wrapped by `set_output`, which would compute a Dask collection to put it in a dataframe.
class Transformer(_InMemory, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Fits a step and applies it. What comes out is the kind of container that went in.

    Dask input is fitted at once, and transformed lazily. Nothing is encoded or z-scored.
    """

    def transform(self, X: Any) -> Any:
        """Map X, of shape (n_samples, n_features), to one row of float64 for each of its rows."""
        if not dask.is_dask_collection(X):
            return super().transform(X)
        check_is_fitted(self, "_step")
        values, names = self._validated(X, reset=False), list(self.get_feature_names_out())
        configured = getattr(self, "_sklearn_output_config", {})
        output = configured.get("transform", get_config()["transform_output"])
        if output not in ("default", "pandas"):
            raise InputError(f"Dask has no {output} collection. Set the output to 'pandas'.")
        if hasattr(X, "map_partitions"):
            names = self._columns_for(X) if output == "default" else names
            meta = pd.DataFrame(index=X._meta.index, columns=names, dtype=np.float64)
            return X.map_partitions(partial(_transform_frame, self._mapping(), names), meta=meta)
        chunks = (values.chunks[0], (len(names),))
        array = values.map_blocks(self._mapping(), chunks=chunks, meta=np.empty((0, 0)))
        return array if output == "default" else array.to_dask_dataframe(columns=names)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`."""
        return self.fit(X).transform(X) if dask.is_dask_collection(X) else super().fit_transform(X)


@dataclass
class _Rows:
    """A NumPy or Dask array, as a step is fitted on it."""

    values: Any
    secret: Secret
    known_summary: Any = None

    def sample(self) -> Array:
        return sampled(matrices(self.values), DEFAULT_SAMPLE, self.secret.rng("sample"))[1][0]

    def summary(self, kind: type[Summary]) -> Any:
        if dask.is_dask_collection(self.values):
            return reduce_rows(self.values, kind)
        if self.known_summary:
            return self.known_summary
        if kind not in (Moments, RFactor):
            return summarise(kind, finite(self.values))
        # These two show a NaN or an infinity, which spares a pass to look for one.
        with np.errstate(invalid="ignore"):
            summary = summarise(kind, self.values, map_on_threads)
        if not (np.isfinite(summary.mean).all() and np.all(summary.count == len(self.values))):
            finite(self.values)
        return summary


def _transform_frame(
    of_block: Callable[..., Array], names: list[Any], frame: pd.DataFrame
) -> pd.DataFrame:
    # By its index, as Dask renumbers a partition when only some partitions are computed.
    place = int(pd.util.hash_pandas_object(frame.index[:1]).sum())
    return pd.DataFrame(of_block(finite(frame), (place,)), frame.index, names, copy=False)


def _transform_at_once(step: Step, block: Array, block_id: Any = None) -> Array:
    if block.dtype != np.float64:
        block = finite(block)
    with np.errstate(invalid="ignore"):
        result = step.apply(block, None)
    if not np.isfinite(result[:, 0]).all():  # A NaN or infinity spoils every output of its row.
        finite(block)
    return result


def _transform_by_slabs(
    step: Step,
    noise: Secret,
    width: int,
    each: Callable[..., Iterable[None]],
    block: Array,
    block_id: Any = (0,),
) -> Array:
    # Steps are quickest on columns, unless rows are long, or are each scaled as a whole.
    is_shear = isinstance(step, methods.Shear) and step.draws_per_row
    is_long = width >= LONG_ROW and isinstance(step, ColumnWise) and not step.draws_per_row
    order: Any = "C" if block.flags.c_contiguous and (is_shear or is_long) else "F"
    result = np.empty((len(block), width), order=order)

    def fill(rows: slice) -> None:
        slab, rng = block[rows], None
        slab = finite(slab if block.flags[order] else np.asarray(slab, order=order))
        if step.draws_per_row:
            rng = noise.rng(int(block_id[0]), rows.start, _digest(slab, is_shear))
        if isinstance(step, ColumnWise):
            step.apply(slab, rng, result[rows])
        else:
            result[rows] = step.apply(slab, rng)

    list(each(fill, slabs(len(block), 2 * block.shape[1])))  # The result shares the cache.
    return result


def _digest(slab: Array, by_row: bool) -> bytes:
    """Seeds a slab's noise, and is the same in either memory order.

    A factor for each row needs to differ only where the row does, so its bits are added up first.
    """
    bits = slab.view(np.uint64)
    return xxh3_128_digest(
        (np.einsum("ij->i", bits) if by_row else np.ascontiguousarray(bits.T)).data
    )


class Fuzzy(Transformer, methods.Fuzzy):
    """Each column through a membership function, into [0, 1].

    It maps (n, m) to (n, m), and keeps the columns' names.

    Args:
        shape: "sigmoid", "gaussian", "pi", "s" or "z".
        width: The function is centred on the mean, and stretched by this many standard deviations.
        columns: Names or positions of the columns to change. By default, all.
        parameters: For some columns, the function's parameters outright, in the column's units,
            as in `{"age": {"a": 0.1, "c": 40}}`.

    Attributes:
        shift_, scale_: The centre and the stretch of each changed column.

    >>> Fuzzy().fit_transform([[1.0], [2.0], [3.0]]).round(2).ravel().tolist()
    [0.23, 0.5, 0.77]
    """


class SVD(Transformer, methods.SVD):
    """With X = U W Vt, the approximation at a lower rank, or the rotation U W V.

    It maps (n, m) to (n, m), and keeps the columns' names.

    Args:
        rank: Singular values to keep. By default the approximation keeps 90% of the variance,
            and always fewer than m, and the rotation keeps all.
        form: "approximate" or "rotated".

    Attributes:
        singular_values_: (m,), descending. X is not centred.
        components_: (rank, m), the first rows of Vt.

    >>> SVD(rank=1).fit_transform([[3.0, 0], [0, 1], [3, 0]]).round(9).sum(axis=1).tolist()
    [3.0, 0.0, 3.0]
    """

    _is_affine = True


class PCA(Transformer, methods.PCA):
    """The centred scores on the first principal axes.

    It maps (n, m) to (n, rank), with columns named c1, c2, ...

    Args:
        rank: Axes to keep. By default, all that vary.

    Attributes:
        singular_values_: (m,), of the centred rows, descending.
        mean_: (m,).
        matrix_: (m, rank), the axes as columns.

    >>> PCA().fit_transform([[1.0, 5], [3, 5]]).round(9).tolist()
    [[-1.0], [1.0]]
    """

    _is_affine = True


class LU(Transformer, methods.LU):
    """With X = L U, only L, with its rows in X's order.

    It maps (n, m) to (n, rank), with columns named c1, c2, ..., at X's numerical rank.

    Attributes:
        upper_: (rank, m), U.
        matrix_: (m, rank), which maps X to L.

    >>> LU().fit_transform([[1.0, 2], [2, 4], [4, 8]]).tolist()
    [[0.25], [0.5], [1.0]]
    """

    _is_affine = True

    def _fit(self, values: Any, summary: Any = None) -> Self:
        if summary is None and not dask.is_dask_collection(values):
            self._fit_transform(values)  # So that `fit` and `fit_transform` choose the same pivots.
            return self
        return super()._fit(values, summary)

    def _fit_transform(self, values: Array) -> Array:
        if factored := lu_in_memory(values):  # LAPACK leaves L behind as it finds the pivots.
            super()._fit(values, factored[0])
            return factored[1]
        return super()._fit(finite(values))._mapping()(values)


@dataclass(eq=False, repr=False)
class Shear(Transformer, methods.Shear):
    """x + Sh * x, with Sh uniform between `low` and `high`.

    It maps (n, m) to (n, m), and keeps the columns' names.

    Args:
        low, high: The bounds of Sh, on one side of -1.
        per: "row" draws Sh for each row as it is transformed; "column", once for each column.
        columns: Names or positions of the columns to change. By default, all.
        random_state: A seed or generator. By default, fresh entropy.

    Attributes:
        factors_: 1 + Sh for each changed column; its mean, if Sh is drawn for each row.

    >>> Shear(low=2, high=2).fit_transform([[1.0, 2.0]]).tolist()
    [[3.0, 6.0]]
    """

    random_state: RandomState = None


@dataclass(eq=False, repr=False)
class Rotate(Transformer, methods.Rotate):
    """X Q, with Q drawn uniformly from the orthogonal matrices. Distances are kept.

    It maps (n, m) to (n, m), with columns named c1, c2, ...

    Args:
        random_state: A seed or generator. By default, fresh entropy.

    Attributes:
        matrix_: (m, m), Q.

    >>> float(np.linalg.norm(Rotate(random_state=0).fit_transform([[3.0, 4.0]])).round(9))
    5.0
    """

    random_state: RandomState = None

    _is_affine = True


@dataclass(eq=False, repr=False)
class Project(Transformer, methods.Project):
    """X G / sqrt(rank), with G standard normal.

    It maps (n, m) to (n, rank), with columns named c1, c2, ...

    Args:
        rank: Columns of the result, at most m. By default, 80% of m.
        random_state: A seed or generator. By default, fresh entropy.

    Attributes:
        matrix_: (m, rank), G / sqrt(rank).

    >>> Project(rank=2, random_state=0).fit_transform(np.eye(5)).shape
    (5, 2)
    """

    random_state: RandomState = None

    _is_affine = True


@dataclass(eq=False, repr=False)
class Noise(Transformer, methods.Noise):
    """x + e, with e normal. Each batch gets its own noise, and the same batch the same.

    It maps (n, m) to (n, m), and keeps the columns' names.

    Args:
        scale: The standard deviation of e, as a share of its column's.
        columns: Names or positions of the columns to change. By default, all.
        random_state: A seed or generator. By default, fresh entropy.

    Attributes:
        deviations_: The standard deviation of e, for each changed column.

    >>> Noise(scale=0.5, random_state=0).fit([[0.0], [4.0]]).deviations_.tolist()
    [1.0]
    """

    random_state: RandomState = None


@dataclass(eq=False, repr=False)
class Microaggregate(Transformer, methods.Microaggregate):
    """Each row becomes the centre of its group. Groups are chosen to keep clusters apart.

    It maps (n, m) to (n, m), and keeps the columns' names.

    Args:
        size: The fewest rows in a group, among the up to 50,000 that it is fitted on.
        groups: The most groups, up to 4,096.
        random_state: A seed or generator. By default, fresh entropy.

    Attributes:
        centres_: (groups, m).

    >>> rows = [[0.0], [2.0], [10.0], [12.0]]
    >>> Microaggregate(size=2, random_state=0).fit_transform(rows).ravel().tolist()
    [1.0, 1.0, 11.0, 11.0]
    """

    random_state: RandomState = None
