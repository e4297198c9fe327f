import pickle
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import coo_array
from sklearn.exceptions import ConvergenceWarning

from tubal import conv_sparse_decode, conv_sparse_encode

# Every axis has another length, so that a swap of axes changes the shape.
SIGNALS = np.random.default_rng(0).standard_normal((3, 2, 40))
COMPONENTS = np.random.default_rng(1).standard_normal((4, 2, 5)) / 3
MASK = np.random.default_rng(2).random(SIGNALS.shape) < 0.3
PRECISE = {"tol": 1e-13, "max_iter": 100_000}


def convolve(codes, components):
    """The circular convolution, by its definition."""
    axes = tuple(range(2, codes.ndim))
    return sum(
        np.einsum("kc,nk...->nc...", components[:, :, *shift], np.roll(codes, shift, axes) if axes else codes)
        for shift in np.ndindex(components.shape[2:])
    )


def correlate(residual, components):
    """The adjoint of `convolve`."""
    axes = tuple(range(2, residual.ndim))
    return sum(
        np.einsum(
            "kc,nc...->nk...",
            components[:, :, *shift],
            np.roll(residual, np.negative(shift), axes) if axes else residual,
        )
        for shift in np.ndindex(components.shape[2:])
    )


def assert_lasso_optimum(codes, negative_gradient, thresholds):
    """The optimum is a fixed point of the proximal gradient step."""
    point = codes + negative_gradient
    assert np.count_nonzero(codes) > 0
    assert_allclose(codes, np.sign(point) * np.maximum(np.abs(point) - thresholds, 0), atol=1e-5)


def test_complex_codes_are_optimal():
    signals, components = SIGNALS + 1j * SIGNALS[::-1], COMPONENTS + 1j * COMPONENTS[::-1]
    codes = conv_sparse_encode(signals, components, alpha=1.0, **PRECISE)
    reconstruction = convolve(codes.toarray(), components)
    assert_lasso_optimum(codes.toarray(), correlate(signals - reconstruction, components.conj()), 1.0)
    assert_allclose(conv_sparse_decode(codes, components), reconstruction, atol=1e-12)


def test_huber_codes_through_a_blur_are_optimal():
    def blur(signals, shift):
        return 0.7 * signals + 0.3 * np.roll(signals, shift, -1)

    codes = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0.3, loss="huber", psf=[3, 7], **PRECISE)
    residual = SIGNALS - blur(convolve(codes.toarray(), COMPONENTS), -1)
    clipped = residual.clip(-codes.huber_threshold, codes.huber_threshold)
    assert_lasso_optimum(codes.toarray(), correlate(blur(clipped, 1), COMPONENTS), 0.3)


def compute_negative_gradient(codes):
    return correlate(SIGNALS - convolve(codes, COMPONENTS), COMPONENTS)


@pytest.mark.parametrize(
    ("extent", "atom_shape"), [((), ()), ((30,), (5,)), ((9, 7), (3, 2)), ((4, 3, 5, 2), (2,) * 4)]
)
def test_codes_are_optimal_and_decode_at_any_order(extent, atom_shape):
    rng = np.random.default_rng(0)
    signals = rng.standard_normal((3, 2, *extent))
    components = rng.standard_normal((4, 2, *atom_shape))
    codes = conv_sparse_encode(signals, components, alpha=0.8, **PRECISE)
    assert isinstance(codes, coo_array)
    assert codes.shape == (3, 4, *extent)
    dense = codes.toarray()
    residual = signals - convolve(dense, components)
    assert_lasso_optimum(dense, correlate(residual, components), 0.8)
    assert codes.objective == pytest.approx(np.sum(residual**2) / 2 + 0.8 * np.abs(dense).sum())
    assert codes.relative_error == pytest.approx(np.linalg.norm(residual) / np.linalg.norm(signals))
    for form in (codes, dense, dense.tolist()):
        assert_allclose(conv_sparse_decode(form, components), signals - residual, atol=1e-12)


@pytest.mark.parametrize("shape", [(4,), (1, 40), (3, 1, 1), (3, 4, 40)])
def test_weights_multiply_alpha(shape):
    weights = np.random.default_rng(0).uniform(0.5, 2, shape)
    codes = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0.5, weights=weights, **PRECISE).toarray()
    thresholds = 0.5 * (weights[:, None] if weights.ndim == 1 else weights)
    assert_lasso_optimum(codes, compute_negative_gradient(codes), thresholds)


def test_ridge_and_positive_code():
    codes = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0.5, ridge=0.7, positive_code=True, **PRECISE).toarray()
    assert_allclose(codes, np.maximum(codes + compute_negative_gradient(codes) - 0.7 * codes - 0.5, 0), atol=1e-5)


@pytest.mark.parametrize("axes", [0, 1, -1, (0, 1)])
def test_groups_lie_along_python_axes(axes):
    codes = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0, group_alpha=1.5, group_axes=axes, **PRECISE).toarray()
    point = codes + compute_negative_gradient(codes)
    assert codes.any()
    assert_allclose(codes, point * np.maximum(1 - 1.5 / np.linalg.norm(point, None, axes, True), 0), atol=1e-4)


def test_masks_and_masked_arrays_exclude_values():
    gaps = np.where(MASK, np.nan, SIGNALS)
    codes = conv_sparse_encode(gaps, COMPONENTS, alpha=0.5, mask=MASK, **PRECISE).toarray()
    assert_lasso_optimum(codes, correlate(~MASK * (SIGNALS - convolve(codes, COMPONENTS)), COMPONENTS), 0.5)
    masked_list = list(np.ma.array(gaps, mask=MASK))
    assert_array_equal(conv_sparse_encode(masked_list, COMPONENTS, alpha=0.5, **PRECISE).toarray(), codes)
    first_half = np.arange(40) < 20
    for own_mask, mask in ((MASK, None), (MASK & first_half, MASK & ~first_half)):
        actual = conv_sparse_encode(np.ma.array(gaps, mask=own_mask), COMPONENTS, alpha=0.5, mask=mask, **PRECISE)
        assert_array_equal(actual.toarray(), codes)


def test_open_boundary_is_recorded_and_undone():
    codes = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0.5, boundary="open")
    assert codes.shape == (3, 4, 44)
    expected = convolve(codes.toarray(), COMPONENTS)[..., :40]
    for form in (codes, codes.copy(), pickle.loads(pickle.dumps(codes)), codes.with_coefficients(codes.toarray())):
        assert_allclose(conv_sparse_decode(form, COMPONENTS), expected, atol=1e-12)
    assert_allclose(conv_sparse_decode(codes.toarray(), COMPONENTS, boundary="open"), expected, atol=1e-12)
    with pytest.raises(ValueError, match="`boundary` is 'circular', but `codes` were encoded with 'open'"):
        conv_sparse_decode(codes, COMPONENTS, boundary="circular")


def test_decoding_restores_offset_and_gain():
    codes = conv_sparse_encode(5 * SIGNALS + 100, COMPONENTS, preprocess="contrast")
    expected = convolve(codes.toarray(), COMPONENTS) * codes.gain + codes.offset
    assert_allclose(conv_sparse_decode(codes, COMPONENTS), expected)
    assert np.abs(expected - 5 * SIGNALS - 100).mean() < 1.5


def test_decoding_rejects_other_components():
    codes = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0.5)
    with pytest.raises(ValueError, match="another model.*`fingerprint`"):
        conv_sparse_decode(codes, -COMPONENTS)
    codes.fingerprint = None
    assert_allclose(conv_sparse_decode(codes, -COMPONENTS), -convolve(codes.toarray(), COMPONENTS), atol=1e-12)


def test_targets_select_alpha():
    sparse = conv_sparse_encode(SIGNALS, COMPONENTS, sparsity=0.9)
    assert 1 - sparse.nnz / 480 == pytest.approx(0.9, abs=0.005)
    accurate = conv_sparse_encode(SIGNALS, COMPONENTS, error=0.3)
    error = np.linalg.norm(convolve(accurate.toarray(), COMPONENTS) - SIGNALS) / np.linalg.norm(SIGNALS)
    assert error == pytest.approx(0.3, rel=0.02)
    assert accurate.alpha < sparse.alpha


def test_debias_is_least_squares_on_the_support():
    codes = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=1, debias=True, **PRECISE).toarray()
    assert 0 < np.count_nonzero(codes) < 200
    assert_allclose(compute_negative_gradient(codes)[codes != 0], 0, atol=1e-5)


def test_warm_start_continues_from_init():
    optimum = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0.1, **PRECISE)
    with pytest.warns(ConvergenceWarning, match="max_iter") as records:
        cold = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0.1, max_iter=1)
    assert records[0].filename == __file__
    assert cold.objective > 1.01 * optimum.objective
    for init in (optimum, optimum.toarray()):
        assert_allclose(conv_sparse_encode(SIGNALS, COMPONENTS, alpha=0.1, init=init).data, optimum.data, atol=1e-5)


def test_zero_codes_decode_to_zeros():
    codes = conv_sparse_encode(SIGNALS, COMPONENTS, alpha=100)
    assert codes.nnz == 0
    assert_array_equal(conv_sparse_decode(codes, COMPONENTS), np.zeros_like(SIGNALS))


def test_layouts_and_thread_counts_give_the_same_float32_codes():
    signals = SIGNALS.astype(np.float32)
    signals.flags.writeable = False
    components = COMPONENTS.astype(np.float32)
    expected = conv_sparse_encode(signals, components, n_jobs=1)
    assert expected.dtype == conv_sparse_decode(expected, components).dtype == np.float32
    for layout in (np.asfortranarray(signals), signals.astype(">f4"), signals[::-1].copy()[::-1]):
        assert_array_equal(conv_sparse_encode(layout, components, n_jobs=3).toarray(), expected.toarray())


def test_verbose_shows_a_bar(capsys):
    conv_sparse_encode(SIGNALS, COMPONENTS, verbose=True)
    assert re.search("encoding.*objective", capsys.readouterr().err)


def test_codes_equal_those_of_the_cli(run_cli, tmp_path):
    np.save(tmp_path / "signals.npy", SIGNALS)
    np.save(tmp_path / "filters.npy", COMPONENTS.swapaxes(0, 1))
    run_cli("encode", "filters.npy", "signals.npy", "--axes", "nct", "-o", "codes.npy")
    assert_array_equal(
        conv_sparse_encode(SIGNALS, COMPONENTS).toarray(), np.load(tmp_path / "codes.npy").swapaxes(0, 1)
    )


def insert_nan(array, index):
    result = array.copy()
    result[index] = np.nan
    return result


@pytest.mark.parametrize(
    ("arguments", "exception", "message"),
    [
        ({"X": np.nan_to_num(insert_nan(SIGNALS, (2, 1, 7)), nan=np.inf)}, ValueError, "but found inf at [2, 1, 7]"),
        ({"components": insert_nan(COMPONENTS, (3, 0, 1))}, ValueError, "`components` must be finite"),
        ({"X": SIGNALS[:, :1]}, ValueError, "`components` has shape [4, 2, 5] and `X` has shape [3, 1, 40]"),
        ({"X": SIGNALS[0, 0]}, ValueError, "`X` has shape (40,), but must have the axes"),
        ({"X": SIGNALS[:0]}, ValueError, "`X` has shape [0, 2, 40], but must have at least one signal along axis 0"),
        ({"X": 1j * SIGNALS, "positive_code": True}, ValueError, "`positive_code` is true"),
        ({"psf": np.ones((2, 3))}, ValueError, "`psf` has shape [2, 3]"),
        ({"psf": [1, -1]}, ValueError, "sums to zero"),
        ({"loss": "l1", "huber_threshold": 1}, ValueError, "`huber_threshold` is 1"),
        ({"mask": MASK[:2]}, ValueError, "`mask` has shape (2, 2, 40)"),
        ({"mask": True}, ValueError, "all 240 values of `X` are masked"),
        ({"mask": np.nan}, ValueError, "`mask` must be finite"),
        ({"alpha": -1}, ValueError, "`alpha` is -1"),
        ({"alpha": "1"}, TypeError, "`alpha` is '1'"),
        ({"alpha": 1, "alpha_ratio": 0.1}, ValueError, "must not be set together with `alpha`"),
        ({"max_iter": -1}, ValueError, "`max_iter` is -1"),
        ({"max_iter": 1.5}, TypeError, "`max_iter` is 1.5"),
        ({"tol": np.nan}, ValueError, "`tol` is NaN"),
        ({"boundary": "reflect"}, ValueError, '`boundary` is "reflect"'),
        ({"weights": np.ones(40)}, ValueError, "`weights` has shape [1, 40, 1] and `codes` has shape [3, 4, 40]"),
        ({"weights": np.ones((1,) * 4)}, ValueError, "`weights` has shape (1, 1, 1, 1)"),
        ({"group_axes": 0}, ValueError, "`group_alpha` and `group_axes`"),
        ({"group_axes": 3, "group_alpha": 1}, ValueError, "group_axes: axis 3"),
        ({"group_axes": 0, "group_alpha": -1}, ValueError, "`group_alpha` is -1"),
        (
            {"init": insert_nan(np.ones((3, 4, 40)), (2, 1, 7))},
            ValueError,
            "`init` must be finite, but found nan at [2, 1, 7]",
        ),
        ({"init": np.ones((4, 3, 40))}, ValueError, "`init` has shape [4, 3, 40] and `codes` has shape [3, 4, 40]"),
    ],
)
def test_errors_use_python_names_and_axes(arguments, exception, message):
    with pytest.raises(exception, match=re.escape(message)):
        conv_sparse_encode(**{"X": SIGNALS, "components": COMPONENTS} | arguments)


# Each operation applies to sparse and dense codes, and has the samples that it selects.
ATTRIBUTE_PRESERVING_OPERATIONS = [
    (lambda codes: codes * 1, ...),
    (lambda codes: 2 * codes / 3, ...),
    (lambda codes: -(abs(codes) ** 2), ...),
    (lambda codes: codes + codes, ...),
    (lambda codes: codes - 0.25 * codes, ...),
    (lambda codes: codes * (codes > 0), ...),
    (lambda codes: (codes > 0) * codes, ...),
    (lambda codes: np.full(codes.shape, 2) * codes, ...),
    (lambda codes: codes.astype(np.float32), ...),
    (lambda codes: codes[1:], slice(1, None)),
    (lambda codes: codes[::-1, :, :], slice(None, None, -1)),
    (lambda codes: codes[[2, 0, 2], ...], [2, 0, 2]),
    (lambda codes: codes[np.array([True, False, True])], [0, 2]),
]


@pytest.mark.parametrize(("operation", "samples"), ATTRIBUTE_PRESERVING_OPERATIONS)
def test_arithmetic_and_sample_selection_keep_the_attributes(operation, samples):
    codes = conv_sparse_encode(SIGNALS + 10, COMPONENTS, boundary="open", preprocess="contrast")
    convolution = convolve(operation(codes.toarray()), COMPONENTS)[..., :40]
    expected = convolution * codes.gain[samples] + codes.offset[samples]
    result = operation(codes)
    assert_allclose(conv_sparse_decode(result, COMPONENTS), expected)
    assert result.objective is None


@pytest.mark.parametrize("options", [{"boundary": "open"}, {"preprocess": "highpass"}])
@pytest.mark.parametrize(
    "operation",
    [
        lambda codes: codes[..., :30],
        lambda codes: codes[:, ::-1],
        lambda codes: codes[0][None] * 2,
        lambda codes: codes.reshape(3, -1).reshape(codes.shape),
        lambda codes: codes.sign(),
        lambda codes: codes - codes[:, ::-1],
    ],
)
def test_decoding_rejects_codes_whose_attributes_were_dropped(operation, options):
    result = operation(conv_sparse_encode(SIGNALS, COMPONENTS, **options))
    with pytest.raises(ValueError, match="`codes`.*`boundary`.*with_coefficients"):
        conv_sparse_decode(result, COMPONENTS)
    result.boundary = "circular"
    assert_allclose(conv_sparse_decode(result, COMPONENTS), convolve(result.toarray(), COMPONENTS), atol=1e-12)


def test_sum_of_codes_with_different_offsets_is_not_decodable():
    first, second = (conv_sparse_encode(SIGNALS + mean, COMPONENTS, preprocess="highpass") for mean in (0, 5))
    with pytest.raises(ValueError, match="with_coefficients"):
        conv_sparse_decode(first + second, COMPONENTS)


def test_any_slice_of_circular_codes_without_an_offset_decodes():
    codes = conv_sparse_encode(SIGNALS, COMPONENTS)
    expected = convolve(codes.toarray()[:, :2], COMPONENTS[:2])
    assert_allclose(conv_sparse_decode(codes[:, :2], COMPONENTS[:2]), expected, atol=1e-12)
