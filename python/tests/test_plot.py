import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import tubal
from tubal.plot import plot_convergence, plot_events, plot_filters

EVENT_DTYPE = [("signal", int), ("filter", int), ("position", int), ("amplitude", float)]


@pytest.fixture(autouse=True)
def render_and_close_figures():
    plt.switch_backend("agg")
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def make_filters(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def get_image(axes):
    return axes.images[0].get_array()


def test_filters_with_one_extent_are_numbered_curves():
    filters = make_filters(5, 2, 9)
    figure = plot_filters(filters, indices=[4, 1])
    assert [axes.get_title() for axes in figure.axes] == [f"{i}: ±{np.abs(filters[i]).max():.2g}" for i in (4, 1)]
    assert_array_equal([line.get_ydata() for line in figure.axes[0].lines[1:]], filters[4])


def test_many_channels_are_a_labelled_heat_map():
    filters = make_filters(2, 60, 20)
    filters[1, 41] *= 9
    names = [f"E{index}" for index in range(60)]
    curves, heat_map = plot_filters(filters, indices=1, rate=100, channel_names=names).axes
    assert curves.get_title("right") == "E41"
    assert_allclose(get_image(heat_map), filters[1] / np.abs(filters[1]).max())
    assert [label.get_text() for label in heat_map.get_yticklabels()] == [names[int(y)] for y in heat_map.get_yticks()]
    assert_allclose(heat_map.get_xlim(), (-0.005, 0.195))
    with pytest.raises(ValueError, match="`channel_names` has 2 names"):
        plot_filters(filters, channel_names=names[:2])


def test_many_channels_of_an_image_form_a_grid():
    filters = make_filters(1, 10, 2, 2)
    image = get_image(plot_filters(filters).axes[0])
    assert image.shape == (8, 11)
    assert_allclose(image[3:5, 6:8], 0.5 + 0.5 * filters[0, 6] / np.abs(filters).max())


def test_three_channels_are_colours_around_grey():
    filters = make_filters(2, 3, 4, 5)
    expected = 0.5 + 0.5 * filters[1].transpose(1, 2, 0) / np.abs(filters[1]).max()
    assert_allclose(get_image(plot_filters(filters).axes[1]), expected)


def test_other_channels_are_stacked_and_frames_form_a_row():
    filters = make_filters(1, 2, 3, 4, 5)
    image = get_image(plot_filters(filters).axes[0])
    assert image.shape == (9, 17)
    assert_allclose(image[5:, 12:], 0.5 + 0.5 * filters[0, 1, 2] / np.abs(filters).max())


@pytest.mark.parametrize("patch_shape", [(4, 5), (2, 4, 3)])
def test_patch_dictionaries_are_grey_or_colour_images(patch_shape):
    model = tubal.KSVD(n_components=30, patch_shape=patch_shape, max_iter=1)
    atom = model.fit(make_filters(60, np.prod(patch_shape))).components_[7].reshape(patch_shape)
    assert_allclose(get_image(plot_filters(model, indices=7).axes[0]), 0.5 + 0.5 * atom / np.abs(atom).max())
    assert_array_equal(plot_convergence(model).lines[0].get_ydata(), model.objectives_)


def test_zero_filter_is_grey():
    assert_array_equal(get_image(plot_filters(np.zeros((1, 1, 2, 2))).axes[0]), np.full((2, 2), 0.5))


def test_convergence_shows_the_objectives():
    model = tubal.ConvolutionalDictionaryLearning(2, 3, alpha_ratio=0.05, max_iter=4, random_state=0)
    with pytest.raises(NotFittedError):
        plot_convergence(model)
    axes = plt.subplots()[1]
    assert plot_convergence(model.partial_fit(make_filters(2, 1, 30)), ax=axes) is axes
    assert_array_equal(axes.lines[0].get_xydata(), np.c_[1:5, model.objectives_])


def test_events_of_one_signal_are_at_their_times():
    recordings = make_filters(2, 3, 100)
    recordings[1, 0, 5] = np.nan
    events = np.array([(0, 0, 5, 1), (1, 2, 10, 1), (1, 7, 30, -2), (1, 2, 50, 3)], EVENT_DTYPE)
    axes = plot_events(recordings, events, signal=1, rate=10)
    assert [markers.get_offsets()[:, 0].tolist() for markers in axes.collections[1::2]] == [[1, 5], [3]]
    assert [label.get_text() for label in axes.get_yticklabels()[:3]] == ["filter 2", "filter 7", "channel 0"]
    assert np.corrcoef(axes.lines[2].get_ydata(), recordings[1, 2])[0, 1] == pytest.approx(1)
    assert not plot_events(recordings, events[:0]).collections


def test_missing_matplotlib_names_the_extra():
    code = "import sys; sys.modules['matplotlib'] = None; import tubal.plot"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert "ImportError: tubal.plot needs matplotlib: pip install 'tubal[plot]'" in process.stderr


@pytest.mark.parametrize("indices", [[9], -4, [0.5]])
def test_invalid_indices_are_named(indices):
    with pytest.raises(ValueError, match="`indices`.*3 filters"):
        plot_filters(make_filters(3, 1, 5), indices=indices)


def test_codes_are_rejected_as_events():
    recordings = make_filters(2, 1, 30)
    codes = tubal.conv_sparse_encode(recordings, make_filters(3, 1, 5))
    for events in (codes, codes.toarray()):
        with pytest.raises(TypeError, match="`events`.*`find_events`"):
            plot_events(recordings, events)
    with pytest.raises(TypeError, match="`signal` is 0.5"):
        plot_events(recordings, np.empty(0, EVENT_DTYPE), signal=0.5)
