"""Learns the waveform of a noisy two-channel recording, and finds its occurrences."""

import matplotlib.pyplot as plt
import numpy as np

import tubal
import tubal.plot

rng = np.random.default_rng(0)
waveform = np.outer([1.0, -0.5], np.hanning(30) * np.sin(np.linspace(0, 3 * np.pi, 30)))
onsets = np.arange(100, 4900, 200) + rng.integers(-50, 50, 24)
X = rng.normal(0, 0.05, (1, 2, 5000))  # [samples, channels, time]
for onset in onsets:
    X[0, :, onset : onset + 30] += waveform

model = tubal.ConvolutionalDictionaryLearning(2, 40, rank1=True, random_state=0).fit(X)
events = model.find_events(X)
print(f"{len(events)} events for {len(onsets)} occurrences")

tubal.plot.plot_filters(model).savefig("filters.png")
tubal.plot.plot_events(X, events, rate=1000)
plt.savefig("events.png")
