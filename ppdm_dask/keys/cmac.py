"""AES-CMAC (NIST SP 800-38B) of every value in a column, with one cipher call for each block."""

import numpy as np
import pyarrow as pa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

from ppdm_dask.summary import Array, slabs

BLOCK = 16


def cmac(values: pa.LargeBinaryArray, key: bytes) -> Array:
    """AES-CMAC (NIST SP 800-38B) of each value, as two 64-bit words."""
    cipher = Cipher(algorithms.AES(key), modes.ECB()).encryptor()
    for_full = _double(cipher.update(bytes(BLOCK)))
    for_padded = _double(for_full)
    # Two tables, indexed by how many bytes of a value are left (17 stands for more than a block):
    # a mask for those bytes, and what CMAC mixes into a last block: padding, and a subkey.
    keep = _words(b"".join((b"\xff" * left)[:BLOCK].ljust(BLOCK, b"\0") for left in range(18)))
    padding = b"".join((bytes(left) + b"\x80").ljust(BLOCK, b"\0") for left in range(BLOCK))
    ending = np.vstack([_words(padding) ^ _words(for_padded), _words(for_full + bytes(BLOCK))])

    _, offsets, data = values.buffers()
    edges = np.frombuffer(offsets, np.int64, len(values) + 1, values.offset * 8)
    text = (data[edges[0] : edges[-1]].to_pybytes() if data else b"") + bytes(BLOCK)
    block_at = np.ndarray(len(text) - BLOCK + 1, f"V{BLOCK}", text, strides=[1])
    tags = np.empty(len(values), f"V{BLOCK}")
    for slab in slabs(len(values), 4):
        rows = np.arange(slab.start, slab.stop)
        at, end = edges[rows] - edges[0], edges[rows + 1] - edges[0]
        state = np.zeros((len(rows), 2), np.uint64)
        while len(rows):
            left = np.minimum(end - at, BLOCK + 1)
            block = _words(block_at[at]) & keep.take(left, axis=0)
            encrypted = cipher.update((state ^ block ^ ending.take(left, axis=0)).tobytes())
            tags[rows] = np.frombuffer(encrypted, tags.dtype)
            more = np.flatnonzero(left > BLOCK)
            rows, at, end = rows[more], at[more] + BLOCK, end[more]
            state = _words(encrypted).take(more, axis=0)
    return _words(tags)


def _words(data: bytes | Array) -> Array:
    return np.frombuffer(data, "<u8").reshape(-1, 2)


def _double(block: bytes) -> bytes:
    value = int.from_bytes(block) << 1
    return ((value ^ 0x87 * (value >> 128)) % 2**128).to_bytes(BLOCK)
