"""Hashes of values of any type, for counting them in bounded memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ppdm_dask.arrow import TEXT_TYPES, coded, opaque, tolerantly, value_type, whole
from ppdm_dask.keys.cmac import cmac
from ppdm_dask.keys.secret import Secret
from ppdm_dask.summary import Array, slabs

_COUNTING_KEY = bytes(16)  # These hashes never leave the run.
_ODD = np.uint64(0x9E3779B97F4A7C15)


def hashes(values: pa.Array) -> Array:
    """64 bits for each value."""
    return cmac(as_bytes(values), _COUNTING_KEY)[:, 0]


def row_hashes(table: pa.Table, names: Sequence[str]) -> Array:
    """64 bits for each row, equal where the named columns are equal."""
    combined = np.zeros(len(table), np.uint64)
    for name in names:
        column = table[name]
        if not pa.types.is_dictionary(column.type):
            column = pa.chunked_array([as_bytes(whole(column))])
        values, places = coded(column)
        combined = combined * _ODD + np.append(hashes(values), _ODD)[places]
    return combined


def mix(words: Array) -> Array:
    """Scrambles 64-bit words in place, one to one: the finaliser of SplitMix64."""
    for rows in slabs(len(words), 8):
        some = words[rows]
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            some ^= some >> np.uint64(shift)
            some *= np.uint64(factor)
        some ^= some >> np.uint64(31)
    return words


def position_hashes(positions: Array, secret: Secret) -> Array:
    """64 bits for each row number, which nobody without the secret can tell from random."""
    hashed = np.empty(len(positions), np.uint64)
    for rows in slabs(len(positions), 8):
        hashed[rows] = secret.encrypt(positions[rows].repeat(2))[:, 0]
    return hashed


def as_bytes(values: pa.Array) -> pa.LargeBinaryArray:
    """The same bytes for 7, whether a file stores it as an integer, a float, a decimal or text."""
    if isinstance(values, pa.ExtensionArray):
        values = values.storage
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_nested(values.type):
        values = tolerantly(_nested_as_text, values, lambda value: value.view(opaque(value.type)))
    elif pa.types.is_floating(values.type):
        values = _floats_as_text(values.cast(pa.float64()))
    elif pa.types.is_decimal(values.type):
        text = values.cast(pa.large_string())
        values = pc.replace_substring_regex(text, r"\.0+$|^(0)E-\d+$", r"\1")
    elif pa.types.is_temporal(values.type):
        values = values.view(pa.int64() if values.type.bit_width == 64 else pa.int32())
    if "binary" not in str(values.type):
        values = values.cast(pa.large_string())
    return values.cast(pa.large_binary())


def folded(ids: pa.Array) -> pa.LargeBinaryArray:
    """As `as_bytes`, but text has no padding, and an email address has no capitals."""
    if value_type(ids.type) not in TEXT_TYPES:
        return as_bytes(ids)
    # Arrow's Unicode kernels would raise at one value that isn't UTF-8.
    text = pc.ascii_trim_whitespace(as_bytes(ids).view(pa.large_string()))
    is_address = pc.match_substring(text, "@")
    if is_address.true_count:
        text = pc.if_else(is_address, pc.ascii_lower(text), text)
    is_foreign, spelled = pc.invert(pc.string_is_ascii(text)), text.view(pa.large_binary())
    if not is_foreign.true_count:
        return spelled
    foreign = pa.array(map(_fold, spelled.filter(is_foreign).to_pylist()), pa.large_binary())
    return pc.replace_with_mask(spelled, is_foreign, foreign)


def _fold(value: bytes) -> bytes:
    text = value.decode(errors="surrogateescape").strip()
    return (text.lower() if "@" in text else text).encode(errors="surrogateescape")


def _nested_as_text(values: pa.Array) -> pa.Array:
    texts = [None if value is None else repr(value) for value in values.to_pylist()]
    return pa.array(texts, pa.large_string())


def _floats_as_text(values: pa.Array) -> pa.Array:
    # One null makes pandas store integers as floats. Zero is left alone, to keep its sign.
    floats = np.nan_to_num(values.to_numpy(zero_copy_only=False), posinf=0, neginf=0)
    is_whole = (floats == np.trunc(floats)) & (floats != 0) & (np.abs(floats) < 2**63)
    integers = pa.array(np.where(is_whole, floats, 0).astype(np.int64))
    return pc.if_else(is_whole, integers.cast(pa.large_string()), values.cast(pa.large_string()))
