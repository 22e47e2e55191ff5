"""Pseudonyms that differ from batch to batch, and that the key alone can link back.

An identifier's keyed hash is the same in every batch, and is never released. A pseudonym is a salt,
followed by that hash encrypted under a mask that derives from the salt, in hexadecimal.
"""

import binascii
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ppdm_dask.arrow import whole
from ppdm_dask.errors import InputError
from ppdm_dask.keys.cmac import cmac
from ppdm_dask.keys.hashing import as_bytes, folded
from ppdm_dask.keys.secret import Secret
from ppdm_dask.summary import Array

WORDS = 3  # Of 64 bits: one for the salt, and two for the hash.
DIGITS = 16 * WORDS


@dataclass(frozen=True, repr=False)
class Pseudonyms:
    secret: Secret
    decimal_places: bool = False  # Under a key in format 1, the decimal 7.00 is hashed as "7.00".
    folds: bool = True  # As for `Person`. Older keys hash text as it was written.

    def hashes(self, identifiers: pa.ChunkedArray) -> Array:
        if self.decimal_places and pa.types.is_decimal(identifiers.type):
            identifiers = identifiers.cast(pa.large_string())
        spell = folded if self.folds else as_bytes
        return cmac(spell(whole(identifiers)), self.secret.derive("hash").value)

    def make(self, identifiers: pa.ChunkedArray, salts: Array) -> pa.Array:
        """A missing identifier stays missing."""
        masked = self.hashes(identifiers) ^ self._mask(salts)
        words = np.column_stack([salts, self.secret.derive("outer").encrypt(masked)])
        valid = whole(identifiers).is_valid().buffers()[1] if identifiers.null_count else None
        return to_hex(words, valid)

    def open(self, pseudonyms: pa.ChunkedArray) -> Array:
        """The hashes behind pseudonyms from any batches."""
        words = from_hex(pseudonyms, WORDS)
        masked = self.secret.derive("outer").decrypt(words[:, 1:])
        return masked ^ self._mask(words[:, 0])

    def _mask(self, salts: Array) -> Array:
        return self.secret.derive("mask").encrypt(salts.repeat(2))


def to_hex(words: Array, valid: pa.Buffer | None = None) -> pa.Array:
    """Each row of 64-bit words as text."""
    offsets = np.arange(len(words) + 1, dtype=np.int32) * 16 * words.shape[1]
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(binascii.hexlify(words.data))]
    return pa.Array.from_buffers(pa.string(), len(words), buffers)


def from_hex(texts: pa.ChunkedArray, words: int) -> Array:
    width = 16 * words
    try:
        digits = as_bytes(whole(texts)).cast(pa.binary(width))
        text = digits.buffers()[1][digits.offset * width :][: len(digits) * width]
        return np.frombuffer(binascii.unhexlify(text), "<u8").reshape(-1, words)
    except pa.ArrowException, binascii.Error:
        raise InputError(
            f"The labels' pseudonyms aren't {width} hexadecimal digits. Copy them from the "
            "release unchanged."
        ) from None


@dataclass(frozen=True, repr=False)
class Tokens:
    """They name drawn rows as pseudonyms name people, and stand for no person.

    A token is its batch's number and its row's number, encrypted as one block, in hexadecimal.
    """

    secret: Secret

    @classmethod
    def of(cls, secret: Secret) -> Tokens:
        return cls(secret.derive("tokens"))

    def make(self, batch: int, rows: Array) -> pa.Array:
        words = np.empty((len(rows), 2), "<u8")
        words[:, 0], words[:, 1] = batch, rows
        return to_hex(self.secret.encrypt(words))

    def open(self, tokens: pa.ChunkedArray) -> tuple[Array, Array]:
        """Each token's batch and row. Those of another key's token are random."""
        batches, rows = self.secret.decrypt(from_hex(tokens, 2)).T
        return batches, rows
