"""Draws the figure in docs/performance.md from the latest results."""

import matplotlib.pyplot as plt

from tests.support.daemon import ROOT

COLOURS = {"Duebell": "#d9730d", "Redis": "#4a6fa5", "beanstalkd": "#8fa3bf", "huey": "#c5cedb"}


def draw(results):
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "duebell", "font.size": 9})
    figure, axes = plt.subplot_mosaic("rm;rs", figsize=(10, 5), width_ratios=[3, 2], layout="constrained")
    _draw_rates(axes["r"], {name: row["events/s"] for name, row in results.items() if "events/s" in row})
    sizes = {name: row for name, row in results.items() if "table GB" in row}
    _draw_growth(axes["m"], sizes, "peak MB", "Peak memory, MB", target=300)
    _draw_growth(axes["s"], sizes, "worst restart s", "From kill -9 to serving, s", target=2)
    for axis in axes.values():
        axis.spines[["top", "right"]].set_visible(False)
    figure.savefig(ROOT / "docs/performance.svg", metadata={"Date": None, "Creator": None})


def _draw_rates(axis, rows):
    for offset, (who, colour) in enumerate(COLOURS.items()):
        places = {row * 5 + offset: rates[who] for row, rates in enumerate(rows.values()) if who in rates}
        bars = axis.barh(list(places), list(places.values()), color=colour, label=who)
        axis.bar_label(bars, fmt="{:,.0f}", padding=2)
    axis.set_yticks([row * 5 + 1.5 for row in range(len(rows))], rows)
    axis.set(title="Events a second, every answer fsynced", xticks=[])
    axis.margins(x=0.12)
    axis.invert_yaxis()
    axis.legend(frameon=False)


def _draw_growth(axis, sizes, key, title, *, target):
    labels = [f"{name} pending" for name in sizes]
    bars = axis.bar(labels, [row[key] for row in sizes.values()], color=COLOURS["Duebell"], width=0.5)
    axis.bar_label(bars, label_type="center", color="white")
    axis.axhline(target, color="grey", linestyle="--", label="target")
    axis.set_title(title)
    axis.margins(y=0.25)
    axis.legend(frameon=False, loc="upper right")
