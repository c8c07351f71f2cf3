"""Draws the figures of models.md and notebook.md: `python docs/figures/draw_models.py [FOLDER]`."""

import re
import sys
from pathlib import Path

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.figure import Figure
from scipy import stats

from streamgen import bayes, mixture, mle, naive_bayes, plot

BLUE, GREY = "#0072B2", "#555555"


def panels(count: int, height: float = 2.9, **shared: bool) -> tuple[Figure, list]:
    figure = Figure(figsize=(9, height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False, **shared)[0])
    for axis in axes:
        axis.spines[["top", "right"]].set_visible(False)
    return figure, axes


def posterior() -> Figure:
    figure, (curves, band) = panels(2)
    model = bayes.NormalKnownVariance(1.0, 0.0, 4.0)
    shades = dict(zip((0, 2, 10, 40, 200), np.linspace(0.35, 1, 5), strict=True))
    limits = []
    for n, value in enumerate(np.random.default_rng(3).normal(2, 1, 201)):
        if n in shades:
            plot.posterior(model, ax=curves, color=colormaps["Blues"](shades[n]))
        limits.append([model.map, *model.credible_interval(0.95)])
        model.update(value)
    peak, low, high = np.array(limits).T
    band.fill_between(range(201), low, high, color=BLUE, alpha=0.2, lw=0, label="95% interval")
    band.plot(peak, color=BLUE, label="MAP estimate")
    band.axhline(2, color=GREY, ls=":", label="true mean")
    curves.axvline(2, color=GREY, ls=":")
    curves.set(xlabel="mean", xlim=(-1, 4))
    band.set(xlabel="values seen", ylabel="mean", ylim=(0, 4))
    band.legend(frameon=False)
    return figure


def few_samples() -> Figure:
    figure, axes = panels(3, sharey=True)
    values, grid = np.random.default_rng(1).normal(size=60), np.linspace(-3.5, 3.5, 500)
    for axis, n in zip(axes, (3, 8, 60), strict=True):
        axis.plot(grid, stats.norm.pdf(grid), ":", color=GREY, label="truth")
        for model in (bayes.NormalInverseGamma(), mle.Gaussian()):
            model.update_many(values[:n])
            plot.density(model, values[:n], ax=axis, span=(-3.5, 3.5)).get_legend().remove()
        axis.set(title=f"{n} values", xlabel="next value", yscale="log", ylim=(1e-5, 3))
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def boundaries() -> Figure:
    figure, axes = panels(3, height=3.2, sharey=True)
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=450)
    shapes = np.array([[[1.2, 1.0], [0, 0.45]], [[1.3, -0.8], [0, 0.5]], [[0.5, 0], [0, 0.5]]])
    rows = np.einsum("ni,nij->nj", rng.normal(size=(450, 2)), shapes[labels])
    rows += np.array([[-1.5, 0.5], [1.8, 1.0], [0.3, -1.4]])[labels]
    models = {
        "GaussianNB()": naive_bayes.GaussianNB(),
        "GaussianClassifier(shared=True)": naive_bayes.GaussianClassifier(shared=True),
        "GaussianClassifier()": naive_bayes.GaussianClassifier(),
    }
    for axis, (title, model) in zip(axes, models.items(), strict=True):
        model.learn_many(rows, labels)
        plot.regions(model, rows, labels, ax=axis).set(xlabel="", ylabel="")
        axis.set_title(title, fontsize=11)
    return figure


def drift() -> Figure:
    figure, axes = panels(3, sharex=True, sharey=True)
    rng, times = np.random.default_rng(0), np.arange(18_000)
    paths = np.array([3 * np.sin(times / 2_500), 8 + times / 4_000, np.full(len(times), -9.0)])
    sources = rng.integers(np.where(times < 8_000, 2, 3))
    parts = np.split(rng.normal(paths[sources, times], 0.7)[:, None], 3)
    model = mixture.GaussianMixture(half_life=100, seed=0)
    for number, (axis, part) in enumerate(zip(axes, parts, strict=True), 1):
        model.learn_many(part)
        plot.components(model, part[-500:], ax=axis).get_legend().remove()
        axis.set(title=f"after {number * len(part):,} events", xlabel="value")
    return figure


def worked_example(folder: Path) -> None:
    """Each picture is what the page's own code has drawn by then."""
    page, names = (Path(__file__).parents[1] / "notebook.md").read_text(), {}
    pyplot.switch_backend("agg")
    with pyplot.rc_context({"figure.figsize": (6.4, 3.2)}):
        for code, picture in re.findall(
            r"```python\n(.*?)```\s*(?:![^(]*\(figures/(\S+)\))?", page, re.S
        ):
            exec(code, names)
            if picture:
                pyplot.savefig(folder / picture, dpi=100)
            pyplot.close("all")


def main(folder: Path) -> None:
    worked_example(folder)
    for draw in (posterior, few_samples, boundaries, drift):
        draw().savefig(folder / f"{draw.__name__}.png", dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
