"""Fills the page's template."""

from __future__ import annotations

import functools
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from acme_ext._utils.version import __version__
from acme_ext.data.summary import Summary
from acme_ext.ope.inference.measurement import Estimate
from acme_ext.ope.options import SHARED
from acme_ext.workflows.evaluate.page import plots
from acme_ext.workflows.evaluate.report import Comparison, Report, decimals

_MOST_ACTIONS = 8


def render(
    report: Report, log: Summary, metrics: Sequence[Mapping[str, Any]], command: str, titles: Mapping[str, str]
) -> str:
    """Returns the page.

    Args:
      report: The answers.
      log: What the log holds.
      metrics: The rows of `metrics.csv`.
      command: What would give the same answers again.
      titles: What the estimators' names stand for.
    """
    ranked = sorted(report.policies, key=lambda policy: -policy.value)
    estimates = [report.baseline, *(Estimate(policy.value, policy.interval) for policy in ranked)]
    fits = {
        name: [row for row in metrics if row["policy"] == name]
        for name in (*(x.name for x in ranked), "(baseline)", SHARED)
    }

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "value": functools.partial(_value, places=_places(estimates)),
        "number": _number,
        "change": lambda x: "+" * (x > 0) + _number(float(f"{x:.3g}")),
        "rounded": _rounded,
        "percent": "{:.1%}".format,
        "visible": lambda text: text if text.isprintable() else repr(text),
    }
    return environment.get_template("report.html.jinja").render(
        report=report,
        ranked=ranked,
        log=log,
        reward=next(iter(log.columns.get("reward", ())), "reward"),
        actions=_changed_actions(report),
        fits={name: rows for name, rows in fits.items() if rows},
        command=command,
        plots=plots,
        scale=plots.value_scale(estimates),
        estimators={name: titles.get(name, "") for policy in ranked for name in policy.estimates},
        warned={caveat.code for policy in ranked for caveat in policy.warnings},
        version=__version__,
    )


def _changed_actions(report: Report) -> list[str]:
    """Returns the discrete actions in the log's order, or of many, those whose share some policy changes most."""
    logged = report.logged_action_shares or {}
    shares = [p.action_shares for p in report.policies if p.action_shares]
    changes = {label: max((abs(each[label] - share) for each in shares), default=0) for label, share in logged.items()}
    most = sorted(changes, key=changes.__getitem__, reverse=True)[:_MOST_ACTIONS]
    return [label for label in logged if label in most]


def _places(estimates: Sequence[Estimate]) -> int:
    """Returns the decimals that show a typical value to four figures, or up to two more for narrow intervals."""

    def typical(numbers: list[float]) -> int:
        return decimals([statistics.median_high([abs(x) for x in numbers if math.isfinite(x)] or [0.0])])

    places = typical([estimate.value for estimate in estimates])
    for_widths = typical([estimate.interval[1] - estimate.interval[0] for estimate in estimates]) - 2
    return max(places, min(for_widths, places + 2))


def _value(x: float, places: int) -> str:
    """Formats a value with the decimals that all share, unless it is too large or too small for that."""
    return f"{x:z,.{places}f}".replace("-", "\N{MINUS SIGN}") if abs(x) < 1e9 and places < 8 else _number(x)


def _rounded(answer: Estimate | Comparison) -> str:
    """Formats a value, as 0 if it is a speck beside its own interval, as the cost of doing nothing is."""
    low, high = answer.interval
    return "0" if abs(answer.value) < 0.01 * (high - low) < math.inf else _number(answer.value)


def _number(x: float) -> str:
    if math.isnan(x):
        return "undefined"
    text = f"{x:,.0f}" if 1000 <= abs(x) < 1e9 else f"{x:z.4g}"
    return text.replace("inf", "\N{INFINITY}").replace("-", "\N{MINUS SIGN}")
