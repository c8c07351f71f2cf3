"""Pictures of models and of a detector's results. They need the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the axes.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from streamgen.core import frames
from streamgen.core.errors import BadInput, missing_extra
from streamgen.core.kernels import Floats
from streamgen.core.times import parse_moment
from streamgen.mle.families import RealData, Univariate
from streamgen.stats.checks.inputs import read_number, read_numbers
from streamgen.stats.model import NOTHING_LEARNED, NumericModel

try:
    from matplotlib import colors, dates, patches
    from matplotlib.axes import Axes
except ModuleNotFoundError:
    raise missing_extra("streamgen.plot", "plot") from None

__all__ = ["band", "components", "density", "posterior", "regions"]

# Okabe and Ito's colours, which most colour-blind readers can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442")
_GREY, _MOST_POINTS, _MOST_BARS = "#555555", 5_000, 30


def density(
    model: Any,
    data: Any,
    fields: Sequence[Any] = (),
    ax: Axes | None = None,
    span: tuple[float, float] | None = None,
) -> Axes:
    """Draw a model's density over its data: a curve or bars for one field, contours for two.

    A Bayesian model's is its predictive. Fields other than `fields` are integrated out.
    A curve reaches a little past the data, or over `span`.
    """
    ax, label = _axes(ax), type(model).__name__
    if isinstance(model, Univariate) and (names := _as_names(fields)):
        data = _column(frames.read_columns(data), names[0])
    if isinstance(model, RealData):
        _curve(ax, read_numbers(frames.read_column(data), "data"), model.log_pdf_many, label, span)
    elif isinstance(model, Univariate):
        _bars(ax, model, frames.read_list(data), label)
    elif len(columns := _chosen(model, data, fields)) == 1:
        ((name, values),) = columns.items()
        _curve(ax, values, lambda grid: _evaluate(model, {name: grid})[0], label, span)
        ax.set(xlabel=_text(name))
    else:
        across, up, grid = _plane(ax, columns, _GREY)
        logs = _evaluate(model, grid)[0].reshape(across.shape)
        ax.contour(
            across,
            up,
            logs,
            logs.max() - np.array([8, 4.5, 2, 0.5]),
            colors=_COLOURS[0],
            linestyles="-",
        )
        return ax
    ax.legend(frameon=False)
    return ax


def posterior(model: Any, data: Any = None, ax: Axes | None = None, **style: Any) -> Axes:
    """Draw the posterior of a mean, a probability or a rate, with its 95% interval shaded.

    `data` is marked below it. `style` goes to matplotlib's `plot`.
    """
    belief: Any = getattr(model, "posterior_of_mean", None) or getattr(model, "posterior", None)
    if not hasattr(belief, "ppf"):
        raise BadInput(f"{type(model).__name__} has no posterior of one number to draw")
    (least, most), (low, high) = belief.interval(0.995), belief.interval(0.95)
    ax, grid, inside = _axes(ax), np.linspace(least, most, 400), np.linspace(low, high, 200)
    style.setdefault("label", f"n = {model.n_samples:g}")
    (line,) = ax.plot(grid, belief.pdf(grid), **style)
    ax.fill_between(inside, belief.pdf(inside), color=line.get_color(), alpha=0.15, lw=0)
    if data is not None:
        read = model._read if isinstance(model, Univariate) else read_number
        values = np.array([read(own) for own in frames.read_list(data)[:_MOST_POINTS]], float)
        ax.plot(values, np.zeros(len(values)), "|", color=_GREY)
    ax.set(ylabel="posterior density")
    ax.legend(frameon=False)
    return ax


def components(model: Any, data: Any, fields: Sequence[Any] = (), ax: Axes | None = None) -> Axes:
    """Draw a mixture's clusters or a classifier's classes, out to two standard deviations."""
    ax, columns = _axes(ax), _chosen(model, data, fields)
    own, shares = model._density(), _evaluate(model, columns)[1]
    at, weights = [own.fields.index[name] for name in columns], own.weights()
    names = list(getattr(model, "classes", range(len(weights))))
    if len(columns) == 1:
        density(model, data, list(columns), ax)
        ((name, values),) = columns.items()
        logs, parts = _evaluate(model, {name: (grid := _span(values))})
    else:
        _plane(ax, columns, [_colour(k) for k in shares.argmax(axis=1)[:_MOST_POINTS]])
    for k in np.flatnonzero(weights).tolist():
        label = f"{_text(names[k])}: {weights[k]:.0%}"
        if len(columns) == 1:
            ax.fill_between(grid, np.exp(logs) * parts[:, k], fc=_colour(k), alpha=0.4, label=label)
            continue
        variances, turn = np.linalg.eigh(own.matrix(k)[np.ix_(at, at)])
        angle = float(np.degrees(np.arctan2(turn[1, 0], turn[0, 0])))
        shape = patches.Ellipse(own.locations()[k, at], *4 * np.sqrt(variances), angle=angle)
        shape.set(fill=False, color=_colour(k), lw=2, label=label)
        ax.add_patch(shape)
    ax.legend(frameon=False)
    return ax


def regions(
    model: Any, data: Any, y: Any = None, fields: Sequence[Any] = (), ax: Axes | None = None
) -> Axes:
    """Draw where a classifier predicts each class, under its data, coloured by `y`."""
    ax, columns = _axes(ax), _chosen(model, data, fields)
    if len(columns) < 2 or not hasattr(model, "classes"):
        raise BadInput("regions need a classifier of two numeric fields or more")
    if y is not None and len(y) != len(data):
        raise BadInput(f"there are {len(data):,} rows but {len(y):,} labels")
    colour = {label: _colour(k) for k, label in enumerate(model.classes)}
    points = _GREY if y is None else [colour.get(own, _GREY) for own in frames.read_list(y)]
    across, up, grid = _plane(ax, columns, points[:_MOST_POINTS])
    best = _evaluate(model, grid)[1].argmax(axis=1).reshape(across.shape)
    palette = colors.ListedColormap(list(colour.values()))
    ax.pcolormesh(
        across, up, best, cmap=palette, vmin=0, vmax=max(len(colour) - 1, 1), alpha=0.18, zorder=0
    )
    ax.legend(
        handles=[patches.Patch(color=c, label=_text(n)) for n, c in colour.items()], frameon=False
    )
    return ax


def band(
    data: Any, results: Any, field: Hashable, time: Hashable | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a field, its expected range, and the incidents.

    `results` are those of `score_learn_many(data, details=True)`, for one entity.
    """
    ax, given, found = _axes(ax), frames.read_columns(data), frames.read_columns(results)
    if f"{field}_low" not in found or len(data) != len(results):
        raise BadInput(f"{field!r} needs the results of score_learn_many(data, details=True)")
    x = np.arange(len(data)) if time is None else _times(_column(given, time))
    values, alerts = read_numbers(_column(given, field), field), found["alert"].astype(bool)
    # A range from the first few events would dwarf the rest.
    low, high = (
        np.where(found["warming_up"], np.nan, found[f"{field}_{end}"]) for end in ("low", "high")
    )
    ax.fill_between(x, low, high, color=_COLOURS[0], alpha=0.2, lw=0, label="expected range")
    ax.plot(x, values, color=_COLOURS[0], lw=1, label=_text(field))
    is_graded = np.array([isinstance(own, str) for own in found["severity"]], bool)
    shading: dict[str, Any] = {"color": _COLOURS[1], "alpha": 0.15, "label": "incident"}
    ax.fill_between(x, 0, 1, is_graded.tolist(), transform=ax.get_xaxis_transform(), **shading)
    ax.plot(x[alerts], values[alerts], "D", color=_COLOURS[1], label="alert")
    if isinstance(ticks := ax.xaxis.get_major_locator(), dates.DateLocator):
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
    ax.legend(frameon=False, ncols=4, loc="lower left", bbox_to_anchor=(0, 1))
    return ax


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _colour(number: int) -> str:
    return _COLOURS[number % len(_COLOURS)]


def _text(name: Any) -> str:
    """matplotlib reads $...$ as a formula, and leaves a label like _this out of a legend."""
    text = str(name).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def _as_names(fields: Any) -> list[Any]:
    return [fields] if isinstance(fields, str | int) else list(fields)


def _column(columns: dict[Hashable, Any], name: Hashable) -> Any:
    if name not in columns:
        raise BadInput(f"the data has no column {name!r}")
    return columns[name]


def _times(column: Any) -> Any:
    """Return numbers as they are, and other times as their own clocks show them."""
    if column.dtype == float:
        return column
    local = [
        None if t is None else round(1e6 * (t + ahead)) for t, ahead in map(parse_moment, column)
    ]
    return np.array(local, "datetime64[us]")


def _chosen(model: Any, data: Any, fields: Sequence[Any]) -> dict[Any, Floats]:
    """Return the columns of `fields`, which by default are the model's first two."""
    if not isinstance(model, NumericModel):
        raise BadInput(f"expected a model of numeric fields, not a {type(model).__name__}")
    if not (known := model._density().fields.names):
        raise BadInput(NOTHING_LEARNED)
    columns = frames.read_columns(data)
    names = _as_names(fields) or known[:2]
    if len(names) > 2 or not all(name in known and name in columns for name in names):
        raise BadInput(f"name one or two fields that both the model and the data have, not {names}")
    return {name: read_numbers(columns[name], name) for name in names}


def _evaluate(model: NumericModel, columns: dict[Any, Floats]) -> tuple[Floats, Floats]:
    own = model._density()
    return own.evaluate_rows(own.fields.stack(columns, len(next(iter(columns.values())))))


def _span(values: Floats, count: int = 300) -> Floats:
    if np.isnan(values).all():
        raise BadInput("the data has no value to draw")
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.15 * (high - low) or 1.0
    return np.linspace(low - margin, high + margin, count)


def _curve(
    ax: Axes, values: Floats, log_pdf: Any, label: str, span: tuple[float, float] | None
) -> None:
    grid, seen = np.linspace(*span, 300) if span else _span(values), values[~np.isnan(values)]
    if len(seen) and not ax.patches:  # a second model goes over the same data
        ax.hist(seen, min(int(2 * len(seen) ** 0.4), 80), density=True, color=_GREY, alpha=0.25)
    ax.plot(grid, np.exp(log_pdf(grid)), label=label)
    ax.set(ylabel="density")


def _bars(ax: Axes, model: Univariate, values: list[Any], label: str) -> None:
    """Draw the shares of the commonest categories, or of all counts, under their probabilities."""
    counts = Counter(own for own in map(model._read, values) if own is not None)
    if model.reads == "category":
        seen = asked = [own for own, _ in counts.most_common(_MOST_BARS)]
        bars = dots = list(map(_text, seen))
    else:  # also where the model expects counts that did not come
        bars = seen = sorted(counts)
        dots = asked = (
            np.unique(np.linspace(seen[0], seen[-1], 300).round()).tolist() if seen else []
        )
        ax.locator_params("x", integer=True)
    ax.bar(bars, np.array([counts[own] for own in seen]) / counts.total(), color=_GREY, alpha=0.25)
    ax.plot(dots, [model(own) for own in asked], "o", ms=4, label=label)
    ax.set(ylabel="probability")


def _plane(
    ax: Axes, columns: dict[Any, Floats], colour: Any
) -> tuple[Floats, Floats, dict[Any, Floats]]:
    """Scatter two columns. Return a grid over them, and its points as columns."""
    (first, x), (second, y) = columns.items()
    ax.scatter(x[:_MOST_POINTS], y[:_MOST_POINTS], c=colour, s=7, lw=0, alpha=0.6)
    ax.set(xlabel=_text(first), ylabel=_text(second))
    across, up = np.meshgrid(_span(x), _span(y))
    return across, up, {first: across.ravel(), second: up.ravel()}
