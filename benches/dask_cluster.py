"""Measures `tubal.distributed` on a LocalCluster of single-threaded workers on loopback.

Usage: python benches/dask_cluster.py [coding|learning|memory]...
"""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr
from dask.distributed import Client
from scipy.ndimage import gaussian_filter

import tubal
import tubal.distributed

ALPHA = 0.1
ITERATION_COUNT = 40
MEMORY_LIMIT = 300 * 10**6


def start_cluster(worker_count: int, **options: Any) -> Client:
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    client = Client(n_workers=worker_count, threads_per_worker=1, **options)
    client.run(exec, "import tubal.distributed")
    return client


def time_call(job: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = job()
    return time.perf_counter() - start, result


def make_image(side: int) -> np.ndarray:
    """Return a highpassed colour photograph, mirrored to `[1, 3, side, side]`."""
    # Workers import this module, and scikit-learn would take 50 MB of their memory limit.
    from sklearn.datasets import load_sample_images

    photograph = load_sample_images().images[0].transpose(2, 0, 1)[:, :256, 100:356] / np.float32(255)
    detail = photograph - gaussian_filter(photograph, (0, 2, 2))
    return np.pad(detail, [(0, 0), (0, side - 256), (0, side - 256)], "symmetric")[np.newaxis]


def make_model(**options: Any) -> "tubal.ConvolutionalDictionaryLearning":
    defaults: dict[str, Any] = {
        "alpha": ALPHA,
        "preprocess": "none",
        "max_iter": ITERATION_COUNT,
        "tol": 0,
        "random_state": 0,
    }
    return tubal.ConvolutionalDictionaryLearning(32, (8, 8), **defaults | options)


def count_received_bytes(client: Client) -> int:
    """Return the bytes that workers have received from each other."""
    return sum(
        client.run(lambda dask_worker: sum(item["total"] for item in dask_worker.transfer_incoming_log)).values()
    )


def report_scaling(image: np.ndarray, side: int, run_locally: Callable[[], Any], run: Callable[[Any], Any]) -> None:
    local_seconds, _ = time_call(run_locally)
    print(f"  two threads in one process: {local_seconds:.2f} s")
    seconds = {}
    for worker_count in (1, 2):
        with start_cluster(worker_count) as client:
            tiles = da.from_array(image, (1, 3, side, side)).persist()
            tiles.sum().compute()
            initial_bytes = count_received_bytes(client)
            seconds[worker_count], _ = time_call(lambda tiles=tiles: run(tiles))  # type: ignore[misc]
            megabytes = (count_received_bytes(client) - initial_bytes) / 1e6
            print(f"  {worker_count} workers: {seconds[worker_count]:.2f} s, {megabytes:.1f} MB between workers")
    print(f"  speed-up {seconds[1] / seconds[2]:.2f}, {seconds[2] / local_seconds:.2f} times the time of two threads")


def measure_coding() -> None:
    components = make_model(max_iter=20).fit(make_image(256)).components_
    image = make_image(2048)
    report_scaling(
        image,
        1024,
        lambda: tubal.conv_sparse_encode(image, components, alpha=ALPHA, n_jobs=2),
        lambda tiles: tubal.distributed.conv_sparse_encode(tiles, components, alpha=ALPHA),
    )


def measure_learning() -> None:
    image = make_image(1024)
    report_scaling(
        image, 512, lambda: make_model(n_jobs=2).fit(image), lambda tiles: tubal.distributed.fit(make_model(), tiles)
    )


def make_chunk(template: np.ndarray, block_id: tuple[int, ...] = ()) -> np.ndarray:
    """Return 16 channels of noise with a waveform every 1,000 samples."""
    generator = np.random.default_rng(block_id)
    chunk = generator.integers(-2, 3, (1, 16, 50, 1000), np.int8).astype(np.float64)
    chunk[..., 500:532] += 20 * template
    return chunk.reshape(1, 16, -1)


def measure_memory() -> None:
    """Learn from and encode a zarr array of four times the workers' total memory limit."""
    template = np.outer(np.hanning(16), np.hanning(32) * np.sin(np.arange(32) / 3))[:, np.newaxis]
    chunk_count = -(-4 * 2 * MEMORY_LIMIT // make_chunk(template).nbytes)
    with tempfile.TemporaryDirectory() as directory, start_cluster(2, memory_limit=MEMORY_LIMIT) as client:
        path = Path(directory, "recording.zarr")
        chunks = (1, 16, (50_000,) * chunk_count)
        recording = da.map_blocks(make_chunk, template, chunks=chunks, meta=np.empty((0, 0, 0)))
        stored = zarr.create_array(
            path, shape=recording.shape, chunks=recording.chunksize, dtype="f8", compressors=None
        )
        da.store(recording, stored, lock=False, scheduler="threads")  # type: ignore[arg-type]
        X = da.from_zarr(path)
        model = tubal.ConvolutionalDictionaryLearning(2, 32, alpha=30.0, preprocess="none", max_iter=25, random_state=0)
        learning_seconds, _ = time_call(lambda: tubal.distributed.fit(model, X))
        coding_seconds, codes = time_call(lambda: tubal.distributed.transform(model, X))
        spilled = client.run(lambda dask_worker: dask_worker.data.cumulative_metrics.get(("disk-write", "bytes"), 0))
        peaks = client.run(lambda dask_worker: max(dask_worker.monitor.quantities["memory"]))
        print(f"  {X.nbytes / 1e9:.1f} GB: learning {learning_seconds:.1f} s, encoding {coding_seconds:.1f} s, {codes}")
        print(f"  {sum(spilled.values())} bytes spilled, and a peak of {max(peaks.values()) / 1e6:.0f} MB in a worker")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Sending large graph|.*before it converged|.*max_iter")
    cases = {"coding": measure_coding, "learning": measure_learning, "memory": measure_memory}
    for name in sys.argv[1:] or cases:
        print(name, flush=True)
        cases[name]()
