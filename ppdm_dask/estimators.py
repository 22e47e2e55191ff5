"""Every step as a scikit-learn transformer over NumPy, pandas, Dask arrays and Dask dataframes."""

from copy import copy
from dataclasses import dataclass, fields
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
from ppdm_dask.errors import InputError
from ppdm_dask.keys.secret import Secret
from ppdm_dask.linalg.tall import by_rows, finite
from ppdm_dask.measures.quality import DEFAULT_SAMPLE
from ppdm_dask.measures.tables import matrices, sampled
from ppdm_dask.methods.chain import Matrix, fit_step
from ppdm_dask.methods.step import Inputs, Step
from ppdm_dask.settings import checked
from ppdm_dask.summary import Array

RandomState = int | np.random.RandomState | np.random.Generator | None


class _InMemory(TransformerMixin, BaseEstimator):
    """Fitting, and transforming NumPy and pandas. scikit-learn's `set_output` wraps the results."""

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn from X, of shape (n_samples, n_features). `y` is ignored."""
        step, seed = self._new_step(), getattr(self, "random_state", None)
        if isinstance(seed, np.random.RandomState | np.random.Generator):
            seed = int.from_bytes(seed.bytes(32))
        secret, values = Secret.from_seed(seed), self._validated(X, reset=True)
        inputs = Inputs.named(self._input_names())
        self._read = inputs.select(getattr(step, "columns", None))
        if isinstance(values, pd.DataFrame):
            values = _numbers(values, self._read).to_numpy()
        elif _is_dask_frame(values):
            meta = _numbers(values._meta, self._read)
            values = values.map_partitions(_numbers, self._read, meta=meta).to_dask_array()
        if step.needs == "sample":
            _, [values] = sampled(matrices(values), DEFAULT_SAMPLE, secret.rng("sample"))
        fit_step(step, Matrix(values, secret), inputs, secret.rng("fit"))
        self._step, self._noise = step, secret.derive("noise")
        self.__dict__.update({name: v for name, v in vars(step).items() if name.endswith("_")})
        return self

    def transform(self, X: Any) -> Any:
        check_is_fitted(self, "_step")
        values = self._validated(X, reset=False)
        return self._of_frame(X) if isinstance(X, pd.DataFrame) else self._of_block(values)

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

    def _of_block(self, block: Array, block_id: Any = (0,)) -> Array:
        values, rng = np.asfortranarray(finite(block)), None
        if self._step.draws_per_row:
            rng = self._noise.rng(int(block_id[0]), xxh3_128_digest(values.T.tobytes()))
        return self._step.apply(values, rng)

    def _of_frame(self, frame: pd.DataFrame) -> pd.DataFrame:
        # By its index, as Dask renumbers a partition when only some partitions are computed.
        place = int(pd.util.hash_pandas_object(frame.index[:1]).sum())
        values = self._of_block(_numbers(frame, self._read).to_numpy(), (place,))
        names = list(self.get_feature_names_out())
        if names != self._input_names():
            return pd.DataFrame(values, frame.index, names)
        result = frame.copy(deep=False)
        for at in self._read:
            result.isetitem(at, values[:, at])
        # scikit-learn knows only names that are text. Others are kept.
        is_named = any(isinstance(name, str) for name in frame.columns)
        return result.set_axis(names, axis=1) if is_named else result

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
        """A dataframe as it is, or an array with whole rows in each chunk."""
        if isinstance(X, pd.DataFrame):
            if X.empty:
                raise InputError("The dataframe has no rows, or no columns.")
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if not dask.is_dask_collection(X):
            X = validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite=False)
            return finite(X)
        X = X if _is_dask_frame(X) else by_rows(X)
        empty = X._meta if _is_dask_frame(X) else np.empty((0, X.shape[1]))
        validate_data(self, empty, reset=reset, skip_check_array=True)
        return X


# Not wrapped by `set_output`, which would compute a Dask collection to put it in a dataframe.
class Transformer(_InMemory, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Fits a step and applies it. What comes out is the kind of container that went in.

    Dask input is fitted at once, and transformed lazily. Nothing is encoded or z-scored. A
    dataframe's columns that aren't among `columns` pass through as they are, whatever they hold.
    """

    def transform(self, X: Any) -> Any:
        """Map X, of shape (n_samples, n_features), to one row for each of its rows."""
        if not dask.is_dask_collection(X):
            return super().transform(X)
        check_is_fitted(self, "_step")
        X, names = self._validated(X, reset=False), list(self.get_feature_names_out())
        configured = getattr(self, "_sklearn_output_config", {})
        output = configured.get("transform", get_config()["transform_output"])
        if output not in ("default", "pandas"):
            raise InputError(f"Dask has no {output} collection. Set the output to 'pandas'.")
        fitted = copy(self)  # Fitting again must not change a lazy result.
        if _is_dask_frame(X):
            frame = X.map_partitions(fitted._of_frame, meta=fitted._of_frame(X._meta))
            if output == "pandas":
                frame.columns = names
            return frame
        chunks = (X.chunks[0], (len(names),))
        array = X.map_blocks(fitted._of_block, chunks=chunks, meta=np.empty((0, 0)))
        return array if output == "default" else array.to_dask_dataframe(columns=names)

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit`, then `transform`."""
        return self.fit(X).transform(X)


def _is_dask_frame(table: Any) -> bool:
    return hasattr(table, "map_partitions") and table.ndim == 2


def _numbers(frame: pd.DataFrame, read: Array) -> pd.DataFrame:
    """The columns at `read` as float64, and zeros in place of the others."""
    values = np.zeros(frame.shape, order="F")
    for at in read:
        try:
            values[:, at] = finite(frame.iloc[:, at])
        except InputError as error:
            raise InputError(f"Column {frame.columns[at]!r}: {error}") from None
    return pd.DataFrame(values, frame.index, copy=False)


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


class LU(Transformer, methods.LU):
    """With X = L U, only L, with its rows in X's order.

    It maps (n, m) to (n, rank), with columns named c1, c2, ..., at X's numerical rank.

    Attributes:
        upper_: (rank, m), U.
        matrix_: (m, rank), which maps X to L.

    >>> LU().fit_transform([[1.0, 2], [2, 4], [4, 8]]).tolist()
    [[0.25], [0.5], [1.0]]
    """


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
