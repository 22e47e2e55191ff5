"""Pseudonyms that differ from batch to batch, and that the key alone can link back.

An identifier's keyed hash is the same in every batch, and is never released. A pseudonym is the
batch's name followed by that hash encrypted under the batch's own key, in hexadecimal.
"""

import binascii
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ppdm_dask.columns.cmac import cmac
from ppdm_dask.columns.hashing import as_bytes
from ppdm_dask.columns.kinds import whole
from ppdm_dask.errors import InputError
from ppdm_dask.secret import Secret
from ppdm_dask.summary import Array

WORDS = 3  # Of 64 bits: one for the batch, and two for the hash.
DIGITS = 16 * WORDS


@dataclass(frozen=True, repr=False)
class Pseudonyms:
    secret: Secret
    batch: str

    @classmethod
    def of(cls, secret: Secret, batch: str = "") -> "Pseudonyms":
        """Only making pseudonyms needs a `batch`."""
        return cls(secret.derive("pseudonyms"), batch)

    def hashes(self, identifiers: pa.ChunkedArray) -> Array:
        return cmac(as_bytes(whole(identifiers)), self.secret.derive("hash").value)

    def make(self, identifiers: pa.ChunkedArray) -> pa.Array:
        """A missing identifier stays missing."""
        count, batch = len(identifiers), bytes.fromhex(self.batch)
        words = np.empty((count, WORDS), "<u8")
        words[:, 0] = np.frombuffer(batch, "<u8")
        words[:, 1:] = _through(self._cipher(batch).encryptor().update, self.hashes(identifiers))
        valid = whole(identifiers).is_valid().buffers()[1] if identifiers.null_count else None
        offsets = np.arange(count + 1, dtype=np.int32) * DIGITS
        buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(binascii.hexlify(words.data))]
        return pa.Array.from_buffers(pa.string(), count, buffers)

    def open(self, pseudonyms: pa.ChunkedArray) -> Array:
        """The hashes behind pseudonyms from any batches."""
        try:
            digits = as_bytes(whole(pseudonyms)).cast(pa.binary(DIGITS))
            text = digits.buffers()[1][digits.offset * DIGITS :][: len(digits) * DIGITS]
            words = np.frombuffer(binascii.unhexlify(text), "<u8").reshape(-1, WORDS)
        except (pa.ArrowException, binascii.Error):
            raise InputError(
                f"The labels' pseudonyms aren't {DIGITS} hexadecimal digits. Copy them from the "
                "release unchanged."
            ) from None
        hashes, order = words[:, 1:].copy(), np.argsort(words[:, 0], kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(words[order, 0])) + 1):
            decrypt = self._cipher(words[rows[0], :1].tobytes()).decryptor().update
            hashes[rows] = _through(decrypt, hashes[rows])
        return hashes

    def _cipher(self, batch: bytes) -> Cipher[modes.ECB]:
        # Each block is already a pseudorandom hash, so ECB shows nothing but equality.
        return Cipher(algorithms.AES(self.secret.derive("batch", batch).value), modes.ECB())


def _through(cipher: Callable[[bytes], bytes], words: Array) -> Array:
    return np.frombuffer(cipher(words.tobytes()), "<u8").reshape(-1, 2)
