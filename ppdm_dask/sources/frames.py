"""A pandas dataframe as Arrow."""

from typing import TYPE_CHECKING

import pyarrow as pa

from ppdm_dask.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def to_arrow(frame: "pd.DataFrame") -> pa.Table:
    """A named index is a column like the others, and an unnamed one is left out."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = {}
    for label, values in [*((n, frame.index.get_level_values(n)) for n in levels), *frame.items()]:
        name = str(label)
        if name in columns:
            raise InputError(f"The dataframe has two columns named {name!r}. Rename one.")
        try:
            columns[name] = pa.array(values, from_pandas=True)
        except (pa.ArrowException, TypeError, OverflowError):  # Their messages quote a value.
            raise InputError(
                f"Column {name!r} of the dataframe has no one type that Arrow can hold. "
                "Convert it with astype, or remove it."
            ) from None
    return pa.table(columns)
