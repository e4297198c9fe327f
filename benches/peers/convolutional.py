"""Convolutional coding and learning against SPORCO, which is timed to the same objective."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
import skimage.data
from scipy import fft
from sklearn.exceptions import ConvergenceWarning
from sporco.admm.cbpdn import ConvBPDN, ConvL1L1Grd
from sporco.dictlrn.cbpdndl import ConvBPDNDictLearn
from sporco.signal import tikhonov_filter
from sporco.util import convdicts

import tubal
from harness import THREADS, Cases, Comparison, require_equal, time_call, time_tubal

# Filters and signals, as tubal holds them: their number, then channels, then the extents.
Problem = tuple[np.ndarray, np.ndarray]

# Of 10, 30, 100, 300, 1000 and the adaptive rule, this ADMM penalty converged fastest in `ConvL1L1Grd`.
L1_RHO = 300.0


def apply_highpass(images: list[np.ndarray]) -> np.ndarray:
    """High-passed, from 0 to 1."""
    stack = np.stack([np.atleast_3d(image) / 255 for image in images], -1)
    return tikhonov_filter(stack, 5, 16)[1].transpose(3, 2, 0, 1).astype(np.float32, order="C")


def to_sporco_layout(array: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.moveaxis(array, (0, 1), (-1, -2)))


def extract_filters(signals: np.ndarray, count: int, support: tuple[int, ...]) -> np.ndarray:
    """Filters of norm 1, cut from the first signal."""
    corner_limits = np.subtract(signals.shape[2:], support) + 1
    corners = np.random.default_rng(0).integers(corner_limits, size=(count, len(support)))
    windows = [signals[0][:, *map(slice, corner, corner + support)] for corner in corners]
    return np.stack([window / np.linalg.norm(window) for window in windows])


def make_colour_problem() -> Problem:
    filters = convdicts()["RGB:8x8x3x64"].transpose(3, 2, 0, 1).astype(np.float32)
    return filters, apply_highpass([skimage.data.coffee()[::2, ::2][:181, 50:250]])


def make_grey_problem() -> Problem:
    filters = np.moveaxis(convdicts()["G:12x12x64"], 2, 0)[:, None].astype(np.float32)
    return filters, apply_highpass([skimage.data.camera()[::2, ::2]])


def make_video_problem() -> Problem:
    """A pan across a photograph."""
    frames = [skimage.data.chelsea()[80 + step :, 120 + 2 * step :][:80, :80] for step in range(10)]
    signals = np.ascontiguousarray(np.moveaxis(apply_highpass(frames), 0, 3)[None])
    return extract_filters(signals, 32, (7, 7, 3)), signals


def make_recording_problem() -> Problem:
    """Two kinds of damped wave at random times, on four channels, with noise."""
    generator, time = np.random.default_rng(0), np.arange(128)
    periods = generator.uniform(15, 70, (4, 2, 1)).swapaxes(0, 1)
    waves = np.sin(2 * np.pi * time / periods) * np.exp(-time / 30)
    events = generator.uniform(0.5, 1.5, (1, 2, 20_000)) * (generator.random((1, 2, 20_000)) < 0.004)
    signals = convolve_codes(waves, events) + 0.05 * generator.standard_normal((1, 4, 20_000))
    return extract_filters(signals.astype(np.float32), 16, (128,)), signals.astype(np.float32)


def make_impulse_problem() -> Problem:
    """High-passed, with salt-and-pepper noise in a tenth of the pixels."""
    filters, signals = make_grey_problem()
    signals = signals[:, :, 32:160, 64:192]
    draws = np.random.default_rng(0).random(signals.shape)
    return filters, np.where(draws < 0.1, np.sign(draws - 0.05) / 2, signals).astype(np.float32)


def make_complex_problem() -> Problem:
    """A photograph under a smooth phase, as in MRI."""
    rows, columns = np.mgrid[:256, :256] / 256
    image = skimage.data.camera()[::2, ::2] * np.exp(2j * np.pi * (3 * rows**2 + 2 * rows * columns - columns))
    signals = apply_highpass([image.real]) + 1j * apply_highpass([image.imag])
    return extract_filters(signals, 32, (8, 8)), signals


def convolve_codes(filters: np.ndarray, codes: np.ndarray) -> np.ndarray:
    if np.iscomplexobj(filters):
        real, imaginary = filters.real, filters.imag
        real_part = convolve_codes(real, codes.real) - convolve_codes(imaginary, codes.imag)
        return real_part + 1j * (convolve_codes(real, codes.imag) + convolve_codes(imaginary, codes.real))
    options = {"s": codes.shape[2:], "axes": range(2, codes.ndim)}
    spectra = (fft.rfftn(array.astype(np.float64), **options) for array in (filters, codes))
    return fft.irfftn(np.einsum("kc...,nk...->nc...", *spectra), **options)


def measure_encoding(filters: np.ndarray, signals: np.ndarray, weight: float, runs: int = 1) -> tuple[float, float]:
    """tubal's time, and its objective as computed here."""
    seconds, sparse_codes = time_tubal(lambda: tubal.conv_sparse_encode(signals, filters, alpha=weight), runs)
    codes = sparse_codes.toarray()
    data_term = (np.abs(convolve_codes(filters, codes) - signals) ** 2).sum() / 2
    return seconds, float(data_term + weight * np.abs(codes).sum(dtype=np.float64))


def compare_coding(problem: Callable[[], Problem], weight: float) -> Comparison:
    filters, signals = problem()
    tubal_seconds, objective = measure_encoding(filters, signals, weight, runs=3)

    def solve(iterations: int, traced: bool) -> int:
        options: dict[str, object] = {"MaxMainIter": iterations, "RelStopTol": 0, "AuxVarObj": traced}
        if traced:
            options["Callback"] = lambda solver: solver.itstat[-1].ObjFun <= objective
        arrays = to_sporco_layout(filters), to_sporco_layout(signals)
        solver = ConvBPDN(*arrays, weight, ConvBPDN.Options(options), dimK=1, dimN=signals.ndim - 2)
        solver.solve()
        return len(solver.itstat)

    # The first run counts the iterations, and spares SPORCO the tracing and FFTW's planning.
    iterations = solve(500, traced=True)
    note = "SPORCO stopped short" if iterations == 500 else ""
    return Comparison(tubal_seconds, time_call(lambda: solve(iterations, traced=False), 1)[0], note)


def compare_l1_coding(weight: float = 2.0, max_iterations: int = 500) -> Comparison:
    """Against `ConvL1L1Grd` without its gradient term, which then has the same objective."""
    filters, signals = make_impulse_problem()

    def evaluate_codes(codes: np.ndarray) -> float:
        data_term = np.abs(convolve_codes(filters, codes) - signals).sum()
        return float(data_term + weight * np.abs(codes).sum(dtype=np.float64))

    tubal_seconds, codes = time_tubal(lambda: tubal.conv_sparse_encode(signals, filters, alpha=weight, loss="l1"), 3)
    objective = evaluate_codes(codes.toarray())

    def has_reached_objective(solver: ConvL1L1Grd) -> bool:
        return solver.k % 10 == 0 and evaluate_codes(solver.var_y1()[:, :, 0].transpose(2, 3, 0, 1)) <= objective

    def solve(iterations: int, traced: bool) -> int:
        options: dict[str, object] = {"MaxMainIter": iterations, "RelStopTol": 0, "rho": L1_RHO}
        if traced:
            options["Callback"] = has_reached_objective
        arrays = to_sporco_layout(filters)[:, :, 0], to_sporco_layout(signals)[:, :, 0]
        solver = ConvL1L1Grd(*arrays, weight, 0.0, opt=ConvL1L1Grd.Options(options), dimK=1)
        solver.solve()
        return len(solver.itstat)

    iterations = solve(max_iterations, traced=True)
    note = "SPORCO stopped short" if iterations == max_iterations else ""
    return Comparison(tubal_seconds, time_call(lambda: solve(iterations, traced=False), 1)[0], note)


def compare_decoding(problem: Callable[[], Problem], weight: float) -> Comparison:
    """Against the product of spectra, which is how SPORCO decodes."""
    filters, signals = problem()
    sparse_codes = tubal.conv_sparse_encode(signals, filters, alpha=weight)
    tubal_seconds, actual = time_tubal(lambda: tubal.conv_sparse_decode(sparse_codes, filters))
    codes = sparse_codes.toarray()
    options = {"s": codes.shape[2:], "axes": (2, 3), "workers": THREADS}
    spectra = fft.rfftn(filters, **options)
    peer_seconds, expected = time_call(
        lambda: fft.irfftn(np.einsum("kc...,nk...->nc...", spectra, fft.rfftn(codes, **options)), **options)
    )
    require_equal(actual, expected)
    return Comparison(tubal_seconds, peer_seconds)


def compare_learning(weight: float = 0.1) -> Comparison:
    """Until the filters code their images as well as SPORCO's do after 100 iterations."""
    photographs = (skimage.data.astronaut(), skimage.data.chelsea(), skimage.data.coffee(), skimage.data.rocket())
    signals = apply_highpass([image[::2, ::2][25:125, left:][:, :100] for image in photographs for left in (20, 120)])
    start = to_sporco_layout(np.random.default_rng(0).standard_normal((3, 100, 11, 11), np.float32).swapaxes(0, 1))

    def learn(iterations: int) -> np.ndarray:
        steps = {"CBPDN": {"rho": 50 * weight + 0.5}, "CCMOD": {"L": 14.0 * len(signals)}}
        options = ConvBPDNDictLearn.Options({"MaxMainIter": iterations, **steps}, dmethod="pgm")
        return ConvBPDNDictLearn(start, to_sporco_layout(signals), weight, options, dmethod="pgm", dimK=1).solve()

    learn(1)
    peer_seconds, peer_result = time_call(lambda: learn(100), 1)
    _, target = measure_encoding(np.moveaxis(peer_result[:, :, :, 0], (3, 2), (0, 1)), signals, weight)
    for iterations in (5, 7, 10, 14, 20, 28, 40, 56, 80, 112, 160, 224):
        model = tubal.ConvolutionalDictionaryLearning(
            100, (11, 11), alpha=weight, preprocess="none", max_iter=iterations, random_state=0
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            tubal_seconds, _ = time_tubal(partial(model.fit, signals), 3)
        if measure_encoding(model.components_, signals, weight)[1] <= target:
            return Comparison(tubal_seconds, peer_seconds)
    return Comparison(tubal_seconds, peer_seconds, "tubal stopped short")


def list_cases() -> Cases:
    for name, problem, weight in (
        ("colour 181×200, 64 filters of 8×8", make_colour_problem, 0.1),
        ("colour 181×200, 64 filters of 8×8", make_colour_problem, 0.02),
        ("grey 256×256, 64 of 12×12", make_grey_problem, 0.05),
        ("colour video 80×80×10, 32 of 7×7×3", make_video_problem, 0.1),
        ("4 channels of 20,000 samples, 16 of 128", make_recording_problem, 0.5),
        ("complex 256×256, 32 of 8×8", make_complex_problem, 0.05),
    ):
        yield f"coding {name}, λ = {weight}", partial(compare_coding, problem, weight)
    yield "coding with the ℓ1 loss, grey 128×128, 64 of 12×12, λ = 2", compare_l1_coding
    yield "decoding colour 181×200, λ = 0.02", partial(compare_decoding, make_colour_problem, 0.02)
    yield "decoding grey 256×256, λ = 0.05", partial(compare_decoding, make_grey_problem, 0.05)
    yield "learning 100 filters of 11×11 from 8 colour images of 100×100", compare_learning
