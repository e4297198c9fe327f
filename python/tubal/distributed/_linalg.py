"""The t-product and the randomized t-SVD of Dask arrays."""

import functools
import operator
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.task_spec import TaskRef
from numpy.typing import ArrayLike, NDArray

from tubal import linalg
from tubal.distributed._graph import FAN_IN, Graph, run_single_threaded, to_dask_array
from tubal.distributed._tiles import merge_chunks
from tubal.linalg._factorizations import TSvd
from tubal.linalg._products import Transform


def t_product(left: ArrayLike, right: ArrayLike, *, transform: Transform = "dft") -> da.Array:
    """Multiply two chunked tensors as `tubal.linalg.t_product` does.

    Parameters
    ----------
    left : dask.array.Array or array_like of shape (rows, inner, ...)
        The left operand. Chunks along the tubes are merged.
    right : dask.array.Array or array_like of shape (inner, columns, ...)
        The right operand, with the same tube shape.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes. See `tubal.linalg`.

    Returns
    -------
    dask.array.Array of shape (rows, columns, ...)
        The lazy product, with the row chunks of `left` and the column chunks of `right`.

    Examples
    --------
    >>> import dask.array as da, tubal.distributed
    >>> rows = da.arange(8.0).reshape(2, 1, 4).rechunk(1)
    >>> tubal.distributed.t_product(rows, [[[0, 1, 0, 0]]]).compute().round()[1]
    array([[7., 4., 5., 6.]])
    """
    left = _to_tensor(left, "left")
    right = _to_tensor(right, "right")
    if left.shape[1] != right.shape[0] or left.shape[2:] != right.shape[2:]:
        raise ValueError(
            f"`left` has shape {left.shape} and `right` has shape {right.shape}, but the columns of `left` must match "
            "the rows of `right`, and the tube shapes must be equal"
        )
    tubes = [np.zeros((1, 1, *operand.shape[2:]), operand.dtype) for operand in (left, right)]
    dtype = linalg.t_product(*tubes, transform=transform).dtype
    tube_axes = tuple(range(3, left.ndim + 1))
    terms = da.blockwise(
        functools.partial(_multiply_chunks, transform=transform),
        (0, 1, 2, *tube_axes),
        left,
        (1, 0, *tube_axes),
        right,
        (0, 2, *tube_axes),
        adjust_chunks={0: 1},
        meta=np.empty((0,) * (left.ndim + 1), dtype),
    )
    return terms.sum(axis=0)


def _multiply_chunks(left: NDArray[Any], right: NDArray[Any], transform: Transform) -> NDArray[Any]:
    return run_single_threaded(linalg.t_product, left, right, transform=transform)[np.newaxis]


def _to_tensor(value: ArrayLike, name: str) -> da.Array:
    tensor = to_dask_array(value, name)
    if tensor.ndim < 2:
        raise ValueError(f"`{name}` has shape {tensor.shape}, but must have the axes [rows, columns, *tubes]")
    return merge_chunks(tensor, (1, 1, *tensor.shape[2:]))


class _Node(NamedTuple):
    """A node of the tree of a tall-skinny QR factorization."""

    q: TaskRef
    # R, and the product of the transpose of Q with the tensor's rows.
    summary: TaskRef
    children: list["_Node"]


def t_svd_randomized(
    tensor: ArrayLike,
    rank: int,
    *,
    oversampling: int = 10,
    power_steps: int = 2,
    random_state: int | None = None,
    transform: Transform = "dft",
) -> TSvd:
    """Approximate a truncated t-SVD of a tensor that is chunked by rows, as `tubal.linalg.t_svd_randomized` does.

    It reads `tensor` ``power_steps + 1`` times. A tree of t-QR factorizations (TSQR) orthogonalizes each sketch.

    Parameters
    ----------
    tensor : dask.array.Array or array_like of shape (rows, columns, ...)
        The tensor. Chunks along the columns and the tubes are merged.
    rank : int
        The maximum number of singular tubes.
    oversampling : int, default=10
        The number of random test vectors in addition to `rank`.
    power_steps : int, default=2
        The number of power iterations. Slowly decaying singular values need more.
    random_state : int, optional
        The seed of the test vectors. The default is 0, so calls are reproducible.
    transform : {"dft", "dct"}, array_like or sequence of array_like, default="dft"
        The transform along the tubes, which must be orthogonal. See `tubal.linalg`.

    Returns
    -------
    TSvd
        The named tuple ``(u, s, v)``. `u` is a Dask array that is chunked by rows, and the others are NumPy arrays.

    Examples
    --------
    >>> import dask.array as da, tubal.distributed
    >>> u, s, v = tubal.distributed.t_svd_randomized(da.ones((600, 5, 4), chunks=100), 2)
    >>> u.shape, s.shape, v.shape
    ((600, 2, 4), (2, 2, 4), (5, 2, 4))
    """
    tensor = _to_tensor(tensor, "tensor")
    _, column_count, *tube_shape = tensor.shape
    # The library validates the options.
    tube = np.ones((1, 1, *tube_shape), tensor.dtype)
    options = {"oversampling": oversampling, "power_steps": power_steps, "random_state": random_state}
    dtype = linalg.t_svd_randomized(tube, rank, **options, transform=transform).u.dtype
    sketch_size = min(rank + oversampling, *tensor.shape[:2])
    tensor = merge_chunks(tensor, (sketch_size, *tensor.shape[1:]))
    generator = np.random.default_rng(random_state or 0)
    vectors = generator.standard_normal((column_count, sketch_size, *tube_shape)).astype(dtype)
    for _ in range(power_steps):
        graph = Graph()
        [(_, projection)] = graph.compute([_add_factorization(graph, tensor, vectors, transform).summary])
        vectors = linalg.t_qr(linalg.t_transpose(projection, transform=transform), transform=transform).q

    graph = Graph()
    root = _add_factorization(graph, tensor, vectors, transform)
    nodes = [root]
    for node in nodes:
        nodes.extend(node.children)
    graph = graph.persist([root.summary, *(node.q for node in nodes)])
    [(_, projection)] = graph.compute([root.summary])
    u, s, v = linalg.t_svd(projection, rank, transform=transform)
    rows = _add_left_vectors(graph, root, graph.add_value(u), 0, graph.add_value(transform))
    blocks = {(index, *[0] * (tensor.ndim - 1)): block for index, block in enumerate(rows)}
    chunks = (tensor.chunks[0], *((length,) for length in u.shape[1:]))
    return TSvd(graph.to_array(blocks, chunks, dtype), s, v)  # type: ignore[arg-type]


def _add_factorization(graph: Graph, tensor: da.Array, vectors: NDArray[Any], transform: Transform) -> _Node:
    """Add the QR factorization of `tensor` times `vectors`, and return the root of its tree."""

    def add_node(result: TaskRef, children: list[_Node]) -> _Node:
        return _Node(graph.add_task(operator.getitem, result, 0), graph.add_task(operator.getitem, result, 1), children)

    shared_vectors = graph.add_value(vectors)
    shared_transform = graph.add_value(transform)
    chunks = graph.add_array(tensor).values()
    nodes = [add_node(graph.add_task(_sketch_rows, chunk, shared_vectors, shared_transform), []) for chunk in chunks]
    while len(nodes) > 1:
        groups = [nodes[start : start + FAN_IN] for start in range(0, len(nodes), FAN_IN)]
        nodes = [
            add_node(graph.add_task(_merge_sketches, [node.summary for node in group], shared_transform), group)
            for group in groups
        ]
    return nodes[0]


def _sketch_rows(rows: NDArray[Any], vectors: NDArray[Any], transform: Transform) -> tuple[Any, Any]:
    return _factorize_sketch(linalg.t_product(rows, vectors, transform=transform), rows, transform)


def _merge_sketches(summaries: list[tuple[Any, Any]], transform: Transform) -> tuple[Any, Any]:
    triangles, projections = zip(*summaries)
    return _factorize_sketch(np.concatenate(triangles), np.concatenate(projections), transform)


def _factorize_sketch(sketch: NDArray[Any], rows: NDArray[Any], transform: Transform) -> tuple[Any, Any]:
    q, r = linalg.t_qr(sketch, transform=transform)
    return q, (r, linalg.t_product(linalg.t_transpose(q, transform=transform), rows, transform=transform))


def _add_left_vectors(graph: Graph, node: _Node, parent: TaskRef, position: int, transform: TaskRef) -> list[TaskRef]:
    """Add the product of `node`'s Q with block `position` of the rows of `parent`, and return its row chunks."""
    product = graph.add_task(_multiply_block, node.q, parent, position, transform)
    if not node.children:
        return [product]
    children = enumerate(node.children)
    return [rows for index, child in children for rows in _add_left_vectors(graph, child, product, index, transform)]


def _multiply_block(q: NDArray[Any], parent: NDArray[Any], position: int, transform: Transform) -> NDArray[Any]:
    size = q.shape[1]
    return linalg.t_product(q, parent[position * size : (position + 1) * size], transform=transform)
