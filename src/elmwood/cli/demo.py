"""``elmwood demo``."""

import time
from typing import Any


def demo() -> None:
    """Train and score each method on two small data sets, offline."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split
    from sklearn.neighbors import NearestCentroid
    from sklearn.pipeline import make_pipeline

    import elmwood

    datasets = {
        "handwritten digits": load_digits(return_X_y=True),
        "waveforms": elmwood.datasets.make_waveform(4000, random_state=0),
    }
    methods: dict[str, Any] = {
        "AutoELM, the command's default": elmwood.AutoELMClassifier(random_state=0),
        "ELM": elmwood.ELMClassifier(random_state=0),
        "kernel ELM": elmwood.KernelELMClassifier(),
        "Markov-sampled ELM, 1,000 rows": elmwood.MarkovELMClassifier(1000, random_state=0),
        "extreme spectral regression": make_pipeline(
            elmwood.SpectralRegression(random_state=0), NearestCentroid()
        ),
    }
    line = "{:<20}{:<32}{:>10}{:>10}"
    print(line.format("data", "method", "test error", "fit time"))
    for data_name, (X, y) in datasets.items():
        X, X_test, y, y_test = train_test_split(X, y, random_state=0, stratify=y)
        for name, model in methods.items():
            start = time.perf_counter()
            model.fit(X, y)
            seconds, error = time.perf_counter() - start, 1 - model.score(X_test, y_test)
            print(line.format(data_name, name, f"{error:.1%}", f"{seconds:.2f} s"), flush=True)
    print("\nEach model learnt from 75% of the raw rows, untuned, and was tested on the rest.")
    print("The waveforms are noisy: in the long run, no method can err on less than about 13%.")
