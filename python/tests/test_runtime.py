"""The package inside a process: threads, signals, `fork`, exit and memory."""

import errno
import os
import subprocess
import sys
import textwrap
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import FunctionType

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tubal
from tubal import linalg

requires_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork or Linux's memory limits")

# `small` runs on the calling thread, and `large` on a thread pool.
PRELUDE = """
import os, signal, sys, threading, time
from pathlib import Path
import numpy as np
import tubal
from tubal import linalg

small, large = (np.random.default_rng(0).standard_normal((rows, rows, 16)) for rows in (4, 48))

def compute_products(_=None):
    return b"".join(linalg.t_product(tensor, tensor).tobytes() for tensor in (small, large))

def run_endless_call():
    linalg.t_svd_randomized(large, 2, power_steps=10**15)

def count_threads():
    return len(list(Path("/proc/self/task").iterdir()))

def interrupt_when(condition):
    # The signal comes from a Python thread, so it also needs the GIL to be released.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=lambda: (wait_until(condition), os.kill(os.getpid(), signal.SIGINT))).start()

def read_memory_bytes():
    # The virtual and the resident size.
    return [int(pages) * os.sysconf("SC_PAGESIZE") for pages in Path("/proc/self/statm").read_text().split()[:2]]

def wait_until(condition):
    while not condition():
        time.sleep(0.01)

def is_child_successful(function):
    if (child_pid := os.fork()) == 0:
        signal.alarm(30)
        os._exit(0 if function() else 1)
    return os.waitpid(child_pid, 0)[1] == 0
"""


def run_script(script, **environment):
    """Runs `script` in a new interpreter, which must exit normally and silently. A deadlock reaches the timeout."""
    # From Python 3.12, `fork` warns in a process with threads.
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PRELUDE + textwrap.dedent(script)]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "2", **environment}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert (process.returncode, process.stderr) == (0, "")
    return process.stdout


def test_import_loads_no_optional_library():
    run_script("assert not {'scipy', 'sklearn', 'tqdm', 'matplotlib'} & set(sys.modules)")


def test_concurrent_calls_equal_sequential_calls():
    rng = np.random.default_rng(0)
    tensors = [rng.standard_normal((rows, rows, length)) for rows in (3, 30) for length in range(5, 21)]
    with ThreadPoolExecutor(8) as executor:
        results = list(executor.map(linalg.t_svd, tensors))
    for tensor, actual in zip(tensors, results):
        assert_array_equal(actual.u, linalg.t_svd(tensor).u)


@requires_linux
def test_call_does_not_wait_for_call_on_other_thread():
    script = """
        threading.Thread(target=run_endless_call, daemon=True).start()
        wait_until(lambda: count_threads() == 3)
        compute_products()
    """
    run_script(script, OMP_NUM_THREADS="1")


@requires_linux
def test_interrupt_abandons_job_and_later_calls_and_exit_succeed():
    script = """
        try:
            interrupt_when(lambda: count_threads() > 2)
            run_endless_call()
        except KeyboardInterrupt:
            print("interrupted")
        compute_products()
        del large
    """
    assert run_script(script, OMP_NUM_THREADS="1") == "interrupted\n"


@requires_linux
def test_interrupt_cancels_iterative_job():
    script = """
        model = tubal.ConvolutionalDictionaryLearning(16, 5, max_iter=10**9, tol=0, n_jobs=3)
        try:
            interrupt_when(lambda: count_threads() >= 5)
            model.fit(large)
        except KeyboardInterrupt:
            print("interrupted")
        wait_until(lambda: count_threads() <= 2)
    """
    assert run_script(script, OMP_NUM_THREADS="1") == "interrupted\n"


@requires_linux
def test_finished_threads_leak_no_memory():
    run_script("""
        def call_from_threads(thread_count):
            for _ in range(thread_count):
                thread = threading.Thread(target=linalg.t_product, args=[small, small])
                thread.start()
                thread.join()
            return read_memory_bytes()[1]

        initial_bytes = call_from_threads(100)
        assert call_from_threads(1000) - initial_bytes < 2e6
    """)


def test_exit_succeeds_while_daemon_threads_call():
    run_script("""
        def repeat_calls():
            while True:
                compute_products()
                has_called.set()

        has_called = threading.Event()
        for _ in range(3):
            threading.Thread(target=repeat_calls, daemon=True).start()
        has_called.wait()
    """)


@requires_linux
def test_forked_children_work_after_parent_used_threads():
    run_script("""
        import multiprocessing
        import joblib

        expected = compute_products()
        is_correct = lambda: compute_products() == expected
        assert is_child_successful(lambda: is_correct() and is_child_successful(is_correct))
        with multiprocessing.get_context("fork").Pool(2) as pool:
            assert pool.map(compute_products, range(4)) == [expected] * 4
        for backend in ("multiprocessing", "loky"):
            calls = [joblib.delayed(compute_products)() for _ in range(4)]
            assert joblib.Parallel(2, backend=backend)(calls) == [expected] * 4
        assert is_correct()
    """)


@requires_linux
def test_forked_children_work_while_other_threads_call():
    run_script("""
        def repeat_calls(tensor):
            while True:
                linalg.t_product(tensor, tensor)

        expected = compute_products()
        for tensor in (small, large):
            threading.Thread(target=repeat_calls, args=[tensor], daemon=True).start()
        assert all(is_child_successful(lambda: compute_products() == expected) for _ in range(20))
    """)


@requires_linux
def test_omp_num_threads_sets_thread_count_but_not_result():
    script = """
        import hashlib

        linalg.t_product(small, small)
        assert count_threads() == 1
        print(hashlib.sha256(compute_products() + compute_products()).hexdigest(), count_threads() - 1)
    """
    outputs = [run_script(script, OMP_NUM_THREADS=value).split() for value in ("1", " 5,2", "", "0")]
    digests, thread_counts = zip(*outputs)
    assert len(set(digests)) == 1
    assert thread_counts[:2] == ("1", "5")
    assert thread_counts[2] == thread_counts[3] != "0"


@requires_linux
def test_n_jobs_overrides_omp_num_threads():
    run_script("""
        tubal.conv_sparse_encode(small, small[..., :3], n_jobs=5)
        assert count_threads() == 6
    """)


def test_zero_n_jobs_raises_value_error():
    with pytest.raises(ValueError, match="`n_jobs` is 0"):
        tubal.conv_sparse_encode(np.eye(2), np.eye(2), n_jobs=0)


@requires_linux
def test_file_error_has_errno_and_filename(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        tubal.load(tmp_path / "absent.npz")
    assert raised.value.args == (errno.ENOENT, os.strerror(errno.ENOENT))
    assert raised.value.filename == str(tmp_path / "absent.npz")


@pytest.mark.parametrize(
    "call",
    [
        lambda: linalg.identity((10**8, 10**8)),
        lambda: linalg.identity((2**62, 2**62, 2**62), transform="dct"),
        lambda: linalg.t_product(np.empty((10**8, 0, 3)), np.empty((0, 10**8, 3))),
        lambda: linalg.circulant(np.zeros((1, 1, 10**7))),
        lambda: linalg.kronecker_sum([np.ones((1, 100, 100))] * 4),
        lambda: linalg.nearest_kronecker_sum(np.eye(4), [(2, 2), (2, 2)], 10**15),
        lambda: linalg.t_svd(np.broadcast_to(1.0, (10**8, 10**8))),
    ],
)
def test_huge_request_raises_memory_error(call):
    with pytest.raises(MemoryError):
        call()


@requires_linux
@pytest.mark.parametrize("function", ["mat_vec", "t_transpose", "t_qr"])
def test_result_beyond_address_space_limit_raises_memory_error(function):
    script = f"""
        import resource

        matrix = np.zeros((2**13, 2**14))
        compute_products()
        used_bytes = read_memory_bytes()[0]
        resource.setrlimit(resource.RLIMIT_AS, (used_bytes + matrix.nbytes // 2, resource.RLIM_INFINITY))
        try:
            linalg.{function}(matrix)
        except MemoryError:
            print("raised")
    """
    assert run_script(script) == "raised\n"


@requires_linux
def test_no_function_aborts_under_an_address_space_limit():
    sweep_path = Path(__file__).with_name("memory_sweep.py")
    arguments = [str(sweep_path), "2", "13"]
    script = f"os.execv(sys.executable, [sys.executable, *{arguments!r}])"
    assert run_script(script, RUST_BACKTRACE="1") == ""


@requires_linux
def test_job_that_fits_is_not_rejected_with_many_threads():
    run_script("""
        import resource

        image = np.random.default_rng(0).standard_normal((2000, 2000))
        resource.setrlimit(resource.RLIMIT_AS, (read_memory_bytes()[0] + 12 * image.nbytes, resource.RLIM_INFINITY))
        assert round(tubal.estimate_sigma(image, n_jobs=64)) == 1
    """)


@requires_linux
def test_idle_thread_count_is_bounded():
    run_script("""
        max_thread_count = 4 * os.cpu_count()
        for n_jobs in range(max_thread_count - 3, max_thread_count + 1):
            tubal.estimate_sigma(large, n_jobs=n_jobs)
        wait_until(lambda: count_threads() <= 1 + max_thread_count)
    """)


def test_warning_is_shown_once_and_leaves_the_callers_globals_unchanged():
    variables = {"__name__": "caller", "tubal": tubal, "table": np.ones((4, 4))}
    complete_table = FunctionType(compile("tubal.complete(table)", "caller.py", "eval"), variables)
    names = set(variables)
    with warnings.catch_warnings(record=True, action="default") as records:
        complete_table()
        complete_table()
    assert [record.filename for record in records] == ["caller.py"]
    assert set(variables) == names
