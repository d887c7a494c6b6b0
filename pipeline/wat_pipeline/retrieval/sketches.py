"""Sketches: 96 bytes for each vector, which FAISS scans for the few that are worth scoring exactly."""

from typing import Any

import faiss
import numpy as np
from numpy.typing import NDArray

SAMPLE = 8192

_PARTS = 191  # With the error's, an even number of 4-bit codes.
_AXES = 4 * _PARTS
_BLOCK = 32  # Larger blocks are as fast, but FAISS 1.16's packer writes them wrongly.
_ONE_QUERY_KERNEL = 15  # The default is made for batches of queries, and takes 60% longer.
_ERROR_LEVELS = np.geomspace(0.05, 1.5, 16)
_DOUBT = 1.5  # Standard deviations. A vector that was sketched badly gets the benefit of the doubt.
_LEAST_ERROR = 0.05
# faiss-gpu is a release behind, and must filter afterwards.
_SCANS_FILTER = tuple(map(int, faiss.__version__.split(".")[:2])) >= (1, 16)

Floats = NDArray[np.float32]


class Sketches:
    """Product-quantised principal components, and the size of what they miss, in slots that can be rewritten."""

    def __init__(self, sample: Floats) -> None:
        taught, unseen = sample[::2], sample[1::2]
        self._mean = taught.mean(0)
        self._axes = _balanced_axes(taught - self._mean)
        parts = self._axes.shape[1]
        # FAISS's type stubs lack much of this class.
        self._index: Any = faiss.IndexPQFastScan(self._axes[0].size, parts, 4, faiss.METRIC_INNER_PRODUCT, _BLOCK)
        self._index.implem = _ONE_QUERY_KERNEL
        self._index.pq.cp.niter = 8
        self._index.train(self._project(taught - self._mean))
        centroids = faiss.vector_to_array(self._index.pq.centroids).reshape(parts, len(_ERROR_LEVELS), -1)
        centroids[-1] = 0
        centroids[-1, :, 0] = _ERROR_LEVELS
        faiss.copy_array_to_vector(centroids.ravel(), self._index.pq.centroids)
        self._packer = self._index.get_CodePacker()  # type: ignore[attr-defined]
        self._usual_error = max(np.square(self._encode(unseen)[1]).mean(), _LEAST_ERROR**2)
        self.surprise = 0.0
        """The error beyond the usual that has built up, in vectors' worth. It grows when the data drifts."""

    def write(self, slots: NDArray[np.int64], vectors: Floats) -> None:
        codes, errors = self._encode(vectors)
        self.surprise = max(0.0, self.surprise + float(np.sum(errors**2 / self._usual_error - 1)))
        blocks = self._blocks(int(slots.max()) // _BLOCK + 1)
        for code, slot in zip(codes, slots.tolist(), strict=True):
            block, place = divmod(slot, _BLOCK)
            self._packer.pack_1(code, place, blocks[block, None])

    def shortlist(self, query: Floats, count: int, allowed: NDArray[np.bool_]) -> NDArray[np.int64]:
        """The allowed slots that may score highest."""
        # Not a matrix product, which would leave BLAS's threads spinning after every search.
        projected = np.einsum("w,wpa->pa", query, self._axes).reshape(1, -1)
        # An error of length e in an unknown direction moves the score by about e |query| / sqrt(width).
        projected[0, -self._axes.shape[2]] = _DOUBT * np.sqrt(np.square(query).mean())
        slots = self._scan(projected, count, allowed)
        if (
            len(slots) < count or slots[-1] < 0
        ):  # FAISS leaves out sketches with the lowest possible score. Of those, any will do.
            return np.union1d(slots[slots >= 0], np.flatnonzero(allowed)[:count])
        return slots

    def _scan(self, projected: Floats, count: int, allowed: NDArray[np.bool_]) -> NDArray[np.int64]:
        if _SCANS_FILTER:
            return np.asarray(self._index.search(projected, count, params=only(allowed))[1][0])
        slots, depth = np.empty(0, np.int64), count
        while len(slots) < count and depth < 4 * self._index.ntotal:
            slots = self._index.search(projected, min(2 * depth, self._index.ntotal))[1][0]
            slots, depth = slots[np.isin(slots, np.flatnonzero(allowed))], 4 * depth
        return slots[:count]

    def _project(self, vectors: Floats) -> Floats:
        return vectors @ self._axes.reshape(len(self._axes), -1)

    def _encode(self, vectors: Floats) -> tuple[NDArray[np.uint8], Floats]:
        centred = vectors - self._mean
        projected = self._project(centred)
        codes = self._index.pq.compute_codes(projected)
        sketched = self._index.pq.decode(codes)
        sketched[:, -self._axes.shape[2] :] = 0
        # |centred - sketched|², without leaving the axes.
        squares = np.vecdot(centred, centred) + np.vecdot(sketched, sketched) - 2 * np.vecdot(projected, sketched)
        errors = np.sqrt(squares.clip(0))
        levels = np.searchsorted(np.sqrt(_ERROR_LEVELS[1:] * _ERROR_LEVELS[:-1]), errors)
        codes[:, -1] = codes[:, -1] & 0x0F | levels << 4
        return codes, errors

    def _blocks(self, least: int) -> NDArray[np.uint8]:
        """FAISS can only append, and removing renumbers, so its packed codes are written in place."""
        index, size = self._index, self._packer.block_size
        if (held := index.codes.size()) < least * size:
            index.codes.resize(least * size)
            faiss.rev_swig_ptr(index.codes.data(), least * size)[held:] = 0
            index.ntotal = index.ntotal2 = least * _BLOCK
        blocks: NDArray[np.uint8] = faiss.rev_swig_ptr(index.codes.data(), index.codes.size())
        return blocks.reshape(-1, size)


def only(allowed: NDArray[np.bool_]) -> faiss.SearchParameters:
    bitmap = np.packbits(allowed, bitorder="little")
    return faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bitmap))  # type: ignore[call-arg, arg-type]


def _balanced_axes(centred: Floats) -> Floats:
    """Principal axes by [width, part, axis], dealt out so that each part has its share of the strong ones.

    The last part is left empty for the error.
    """
    width = centred.shape[1]
    # A full decomposition of the widest descriptors would stall the index for seconds.
    probes = np.random.default_rng(0).standard_normal((len(centred), min(width, _AXES)), dtype=np.float32)
    basis = np.linalg.qr(centred.T @ probes).Q
    reduced = centred @ basis
    axes = basis @ np.linalg.eigh(reduced.T @ reduced).eigenvectors[:, ::-1]
    parts = min(width, _PARTS) | 1
    axes = np.pad(axes, [(0, 0), (0, -axes.shape[1] % parts)]).reshape(width, -1, parts)
    dealt: Floats = np.pad(axes.transpose(0, 2, 1), [(0, 0), (0, 1), (0, 0)])
    return np.ascontiguousarray(dealt)
