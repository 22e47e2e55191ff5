"""Pseudonyms that differ from batch to batch, and that the key alone can link back.

An identifier's keyed hash is the same in every batch, and is never released. A pseudonym is a salt,
followed by that hash encrypted under a mask that derives from the salt, in hexadecimal.
"""

import binascii
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ppdm_dask.arrow import whole
from ppdm_dask.errors import InputError
from ppdm_dask.keys.cmac import cmac
from ppdm_dask.keys.hashing import as_bytes
from ppdm_dask.keys.secret import Secret
from ppdm_dask.summary import Array

WORDS = 3  # Of 64 bits: one for the salt, and two for the hash.
DIGITS = 16 * WORDS


@dataclass(frozen=True, repr=False)
class Pseudonyms:
    secret: Secret

    @classmethod
    def of(cls, secret: Secret) -> "Pseudonyms":
        return cls(secret.derive("pseudonyms"))

    def hashes(self, identifiers: pa.ChunkedArray) -> Array:
        return cmac(as_bytes(whole(identifiers)), self.secret.derive("hash").value)

    def make(self, identifiers: pa.ChunkedArray, salts: Array) -> pa.Array:
        """A missing identifier stays missing."""
        count = len(identifiers)
        masked = self.hashes(identifiers) ^ self._mask(salts)
        words = np.column_stack([salts, _through(self._cipher("outer").encryptor().update, masked)])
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
        masked = _through(self._cipher("outer").decryptor().update, words[:, 1:])
        return masked ^ self._mask(words[:, 0])

    def _mask(self, salts: Array) -> Array:
        return _through(self._cipher("mask").encryptor().update, salts.repeat(2))

    def _cipher(self, purpose: str) -> Cipher[modes.ECB]:
        # ECB is the bare block cipher: each row is one block.
        return Cipher(algorithms.AES(self.secret.derive(purpose).value), modes.ECB())


def draw_salts(secret: Secret, count: int) -> Array:
    """From a cipher, as salts are published and must not show the order they were drawn in."""
    stream = Cipher(algorithms.AES(secret.value), modes.CTR(bytes(16))).encryptor()
    return np.frombuffer(stream.update(bytes(8 * count)), "<u8")


def _through(cipher: Callable[[bytes], bytes], words: Array) -> Array:
    return np.frombuffer(cipher(words.tobytes()), "<u8").reshape(-1, 2)
