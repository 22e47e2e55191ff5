"""The one source of randomness."""

import hmac
import secrets
from dataclasses import dataclass, field

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes

from ppdm_dask.summary import Array


@dataclass(frozen=True)
class Secret:
    """256 bits from which independent secrets derive, one for each purpose."""

    value: bytes = field(default_factory=lambda: secrets.token_bytes(32), repr=False)

    @classmethod
    def from_seed(cls, seed: int | None) -> Secret:
        """Repeatable, and so no secret at all, unless `seed` is None."""
        return cls() if seed is None else cls(bytes(32)).derive("seed", int(seed))

    def derive(self, *purpose: str | int | bytes) -> Secret:
        return Secret(hmac.digest(self.value, ascii(purpose).encode(), "sha256"))

    def rng(self, *purpose: str | int | bytes) -> np.random.Generator:
        return np.random.Generator(np.random.SFC64(int.from_bytes(self.derive(*purpose).value)))

    def words(self, count: int) -> Array:
        """64 bits each, from AES in counter mode. Unlike `rng`'s, they can't be predicted."""
        stream = Cipher(algorithms.AES(self.value), modes.CTR(bytes(16))).encryptor()
        return np.frombuffer(stream.update(bytes(8 * count)), "<u8")

    def encrypt(self, pairs: Array) -> Array:
        """Each two 64-bit words as one block of AES."""
        return _through(Cipher(algorithms.AES(self.value), modes.ECB()).encryptor(), pairs)

    def decrypt(self, pairs: Array) -> Array:
        return _through(Cipher(algorithms.AES(self.value), modes.ECB()).decryptor(), pairs)

    def tag(self, *purpose: str | int | bytes) -> str:
        """A 64-bit name that is safe to show."""
        return self.derive("tag", *purpose).value[:8].hex()


def _through(cipher: CipherContext, pairs: Array) -> Array:
    blocks = np.ascontiguousarray(pairs, "<u8").reshape(-1).view(np.uint8)
    return np.frombuffer(cipher.update(blocks.data), "<u8").reshape(-1, 2)
