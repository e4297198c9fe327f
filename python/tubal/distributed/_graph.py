"""Task graphs whose tasks each use one thread."""

import itertools
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import dask
import dask.array as da
import dask.threaded
import numpy as np
from dask.base import get_scheduler
from dask.core import flatten
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph, MaterializedLayer
from dask.task_spec import Alias, DataNode, List, Task, TaskRef
from dask.utils import key_split
from numpy.typing import DTypeLike

from tubal import _native
from tubal._arrays import to_native_array

Index = tuple[int, ...]

# The chunk size of an input that is not a Dask array. A task needs up to ten times its chunk.
_DEFAULT_CHUNK_SIZE = "16MiB"

# The number of inputs of one task of a reduction.
FAN_IN = 8


class _Hdf5Dataset:
    """A dataset that opens its file for each read, since h5py's own cannot be sent to a worker."""

    def __init__(self, dataset: Any) -> None:
        self.path = os.path.abspath(dataset.file.filename)
        self.name = dataset.name
        self.shape = dataset.shape
        self.ndim = dataset.ndim
        self.dtype = dataset.dtype
        self.chunks = dataset.chunks
        self._open_file = type(dataset.file)

    def __getitem__(self, index: Any) -> Any:
        with self._open_file(self.path, "r") as file:
            return file[self.name][index]


def to_dask_array(value: Any, name: str, *, allows_mask: bool = False) -> da.Array:
    """Return a Dask array, or any array that can be sliced, such as zarr's and h5py's, as a Dask array."""
    if type(value).__module__.startswith("h5py") and value.file.mode == "r" and value.file.driver == "sec2":
        value = _Hdf5Dataset(value)
    if not isinstance(value, da.Array):
        value = value if hasattr(value, "dtype") else to_native_array(value, name)
        with dask.config.set({"array.chunk-size": _DEFAULT_CHUNK_SIZE}):
            value = da.from_array(value, name=False)
    if isinstance(da.utils.meta_from_array(value), np.ma.MaskedArray) and not allows_mask:
        raise ValueError(f"`{name}` is a masked array, whose mask would be ignored: fill it first")
    if value.dtype.kind not in "biufc":
        raise TypeError(f"`{name}` has dtype {value.dtype}, but must be real or complex")
    if np.isnan(value.shape).any():
        raise ValueError(f"`{name}` has chunks of unknown size: call its `compute_chunk_sizes()`")
    if value.size == 0:
        raise ValueError(f"`{name}` has shape {value.shape}, but must not be empty")
    return value


def run_single_threaded(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Call `function` with one thread, because Dask already runs one task on each core."""
    previous_count = _native.replace_default_thread_count(1)
    try:
        return function(*arguments, **options)
    finally:
        _native.replace_default_thread_count(previous_count)


class Graph:
    """Tasks, which refer to each other's results by `TaskRef`.

    One `Delayed` for each task would do the same, but each carries its own copy of the graph.
    """

    def __init__(self, *sources: "Graph") -> None:
        self.tasks: dict[Any, Any] = {key: task for source in sources for key, task in source.tasks.items()}
        self._token = uuid.uuid4().hex
        self._counter = itertools.count()
        self._slot_by_key: dict[Any, int] = {}

    def add_task(self, function: Callable[..., Any], *arguments: Any, slot: int | None = None) -> TaskRef:
        """Add a call of `function`. An argument may be a reference or a list of references.

        Tasks with one `slot` run on one worker, unless it is lost or an idle one steals them.
        """
        key = self._make_key(function.__name__.strip("_"))
        inputs = [List(*item) if isinstance(item, list) else item for item in arguments]
        if slot is not None:
            self._slot_by_key[key] = slot
        self.tasks[key] = Task(key, run_single_threaded, function, *inputs)
        return TaskRef(key)

    def add_value(self, value: Any) -> TaskRef:
        """Add a constant, which is then sent to each worker once, and not with each task."""
        key = self._make_key("constant")
        self.tasks[key] = DataNode(key, value)
        return TaskRef(key)

    def add_reduction(self, function: Callable[[list[Any]], Any], references: list[TaskRef]) -> TaskRef:
        """Add a tree of calls of `function`, whose shape does not depend on the cluster."""
        while len(references) > 1:
            starts = range(0, len(references), FAN_IN)
            references = [self.add_task(function, references[start : start + FAN_IN]) for start in starts]
        return references[0]

    def add_array(self, array: da.Array) -> dict[Index, TaskRef]:
        """Add the tasks of `array`, and return its chunks by index."""
        keys = list(flatten(array.__dask_keys__()))
        self.tasks |= dict(array.__dask_optimize__(array.__dask_graph__(), keys))
        return {key[1:]: TaskRef(key) for key in keys}

    def add_array_copy(self, array: da.Array) -> dict[Index, TaskRef]:
        """Like `add_array`, but with new keys, so that the chunks are read again. Data in memory is shared."""
        source = Graph()
        chunks = source.add_array(array)
        new_keys = {
            key: self._make_key(f"copy_{key_split(key)}")
            for key, task in source.tasks.items()
            if isinstance(task, Task | Alias)
        }
        for key, task in source.tasks.items():
            if key in new_keys:
                task = task.substitute(
                    {old: new_keys[old] for old in task.dependencies if old in new_keys}, new_keys[key]
                )
            self.tasks[new_keys.get(key, key)] = task
        return {index: TaskRef(new_keys.get(chunk.key, chunk.key)) for index, chunk in chunks.items()}

    def compute(self, references: Sequence[TaskRef]) -> list[Any]:
        """Return the results of `references`."""
        keys = [reference.key for reference in references]
        # `dask.compute` would first gather all results on one worker.
        run_graph = get_scheduler() or dask.threaded.get
        return list(run_graph(self._select_tasks(keys), keys))

    def persist(self, references: Sequence[TaskRef]) -> "Graph":
        """Start to compute `references`, and return a graph in which they are results in the workers' memory."""
        keys = [reference.key for reference in references]
        tasks = self._select_tasks(keys)
        layers = {}
        if self._slot_by_key and (addresses := _list_thread_addresses()):
            address_by_key = {key: addresses[slot % len(addresses)] for key, slot in self._slot_by_key.items()}
            pinned_tasks = {key: tasks.pop(key) for key in address_by_key if key in tasks}
            annotations = {"workers": address_by_key.get, "allow_other_workers": True}
            layers[f"pinned-{self._token}"] = MaterializedLayer(pinned_tasks, annotations)
        layers[self._token] = MaterializedLayer(tasks)
        result = Graph()
        result.tasks = dict(
            dask.persist(_Selection(HighLevelGraph(layers, {name: set() for name in layers}), keys))[0].tasks
        )
        return result

    def to_array(self, blocks: Mapping[Index, TaskRef], chunks: Any, dtype: DTypeLike) -> da.Array:
        """Return the lazy array whose chunks are `blocks`."""
        name = f"tubal-{uuid.uuid4().hex}"
        aliases: dict[Any, Alias] = {
            (name, *index): Alias((name, *index), block.key) for index, block in blocks.items()
        }
        meta = np.empty((0,) * len(chunks), dtype)
        return da.Array(HighLevelGraph.from_collections(name, self.tasks | aliases), name, chunks, meta=meta)

    def to_delayed(self, references: Sequence[TaskRef]) -> list[Delayed]:
        """Return a `Delayed` for each of `references`."""
        layers = self._to_layers()
        return [Delayed(reference.key, layers, layer=self._token) for reference in references]

    def _select_tasks(self, keys: list[Any]) -> dict[Any, Any]:
        return dict(self._to_layers().cull(set(keys)))

    def _to_layers(self) -> HighLevelGraph:
        return HighLevelGraph.from_collections(self._token, self.tasks)

    def _make_key(self, prefix: str) -> tuple[str, int]:
        return f"{prefix}-{self._token}", next(self._counter)


class _Selection:
    """Some results of a graph, in Dask's collection protocol."""

    __dask_scheduler__ = staticmethod(dask.threaded.get)
    __dask_optimize__ = None

    def __init__(self, tasks: Mapping[Any, Any], keys: list[Any]) -> None:
        self.tasks = tasks
        self.keys = keys

    def __dask_graph__(self) -> Mapping[Any, Any]:
        return self.tasks

    def __dask_keys__(self) -> list[Any]:
        return self.keys

    def __dask_tokenize__(self) -> list[Any]:
        return self.keys

    def __dask_postcompute__(self) -> tuple[Any, tuple[()]]:
        return list, ()

    def __dask_postpersist__(self) -> tuple[Any, tuple[list[Any]]]:
        return _Selection, (self.keys,)


def _list_thread_addresses() -> list[str]:
    """Return the worker's address for each thread of the cluster, interleaved. Local schedulers have none."""
    client = getattr(get_scheduler(), "__self__", None)
    thread_counts = client.nthreads() if client is not None and hasattr(client, "nthreads") else {}
    threads = sorted((index, address) for address, count in thread_counts.items() for index in range(count))
    return [address for _, address in threads]
