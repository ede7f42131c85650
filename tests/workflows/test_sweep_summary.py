"""Means, ranks, the table and the plot, from outcomes that are made up."""

import csv
import io
import math

import pytest
from PIL import Image
from scipy import stats

from acme_ext.cli import evaluate, flags, train
from acme_ext.workflows.sweep import curves, plot, ranking
from acme_ext.workflows.sweep.folder import Outcome
from acme_ext.workflows.sweep.grid import Plan
from acme_ext.workflows.sweep.ranking import Answer, Mean
from acme_ext.workflows.sweep.summary import Summary


def report(value, reach=1.0, gap=0.0, codes=(), names=("p",), bellman_error=None):
    interval = [None, None] if reach is None else [value - reach, value + reach]
    answer = {"value": value, "interval": interval, "warnings": [{"code": c, "message": f"On {c}."} for c in codes]}
    if bellman_error != "unknown":
        answer["bellman_error"] = bellman_error
    return {"policies": [{"name": name, **answer} for name in names], "self_check": {"observed": gap, "estimated": 0}}


def summary_of(grid, results, command="evaluate", warnings=(), **options):
    """`results` takes a point of the grid, and returns its results, or the text of an error."""
    plan, outcomes = Plan(command, options, grid), {}
    for trial in plan.trials():
        found = results(**trial.point)
        ending = {"error" if isinstance(found, str) else "results": found}
        outcomes[trial.name] = Outcome(options=trial.options, warnings=warnings, **ending)
    return Summary(plan, outcomes)


def ranks(summary):
    return {" ".join(text for _, text in each.question + each.method): each.rank for each in summary.settings}


@pytest.fixture
def rows(tmp_path):
    def read(summary):
        summary.write_csv(tmp_path / "summary.csv")
        return list(csv.DictReader((tmp_path / "summary.csv").read_text().splitlines()))

    return read


def test_the_interval_is_students():
    values = [1.0, 2.0, 6.0]
    assert Mean.of(values).interval == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert Mean.of([2.5]) == Mean(2.5, None, 1)


def test_each_trial_and_policy_has_a_row_with_its_settings_mean(rows):
    grid = {"steps": [10, 20], "seed": [0, 1]}
    found = rows(summary_of(grid, lambda steps, seed: report(steps + 2 * seed, reach=steps, names=("a", "b"))))
    assert [(r["steps"], r["seed"], r["policy"], r["value"], r["mean"], r["rank"]) for r in found[::2]] == [
        ("10", "0", "a", "10", "11.0", "1"),
        ("10", "1", "a", "12", "11.0", "1"),
        ("20", "0", "a", "20", "21.0", "2"),
        ("20", "1", "a", "22", "21.0", "2"),
    ]
    assert float(found[1]["mean_high"]) == pytest.approx(11 + math.tan(0.475 * math.pi))  # t with 1 is Cauchy.


def test_doubt_adds_the_squares_of_the_standard_error_and_the_misfit():
    assert ranking.doubt([Answer(3 * 3.92, 4)]) == pytest.approx(5)
    assert ranking.doubt([Answer(3.92, 0), Answer(0, 7)]) == pytest.approx(5)


def test_sharp_and_wrong_settings_do_not_lead_though_they_agree_and_warn_of_nothing():
    def results(steps):
        if steps < 3:
            return report(20, reach=0.1, bellman_error=5)
        return report(10, reach=2, bellman_error=0.5, codes=["poor_coverage"])

    assert ranks(summary_of({"steps": [1, 2, 3]}, results)) == {"3": 1, "1": 2, "2": 2}


def test_an_unknown_bellman_error_is_no_advantage():
    found = {1: report(10, reach=2, bellman_error="unknown"), 2: report(10, bellman_error=5), 3: report(10, gap=3)}
    summary = summary_of({"steps": [1, 2, 3]}, lambda steps: found[steps])
    assert ranks(summary) == {"2": 1, "1": 2, "3": 3}
    assert "no Bellman error" in str(summary)
    assert "no Bellman error" not in str(summary_of({"steps": [2, 3]}, lambda steps: found[steps]))


@pytest.mark.parametrize(
    "poor",
    [
        lambda seed: report(10, reach=3),
        lambda seed: report(10, reach=None),
        lambda seed: report(10, reach=0.9, bellman_error=2),
        lambda seed: report(10, reach=0.9, bellman_error=0.1, codes=["out_of_range"]),
        lambda seed: report(10, reach=0.9, codes=["poor_coverage"]),
        lambda seed: report(10, reach=0.9) if seed else "It diverged.",
    ],
    ids=["wide", "endless", "misfit", "impossible", "void", "failed"],
)
def test_each_sign_of_error_ranks_a_setting_last(poor):
    summary = summary_of(
        {"steps": [1, 2, 3], "seed": [0, 1]}, lambda steps, seed: report(10) if steps > 1 else poor(seed)
    )
    assert ranks(summary) == {"1": 3, "2": 1, "3": 1}
    assert plot.draw(summary).startswith(b"\x89PNG")


@pytest.mark.parametrize("name", ["discount", "horizon", "data", "policy", "time_limit"])
def test_other_questions_are_ranked_apart(name):
    grid = {name: [1, 100], "steps": [1, 2]}
    summary = summary_of(grid, lambda steps, **point: report(point[name], reach=point[name] / steps))
    assert ranks(summary) == {"1 1": 2, "1 2": 1, "100 1": 2, "100 2": 1}


def test_training_online_ranks_by_the_undiscounted_return(rows):
    def results(discount):
        return {"value": 10 * discount, "interval": None, "mean_return": 1 / discount}

    summary = summary_of({"discount": [1.0, 0.5]}, results, "train", env="e")
    assert [(r["value"], r["mean"], r["mean_low"], r["rank"]) for r in rows(summary)] == [
        ("10.0", "1.0", "", "2"),
        ("5.0", "2.0", "", "1"),
    ]
    assert "optimistic" in str(summary)


def test_a_wild_seed_does_not_move_the_interquartile_mean_and_the_curves_are_drawn(rows, tmp_path):
    returns = [10, 11, 12, 13, 14, 15, 16, -900]

    def results(seed):
        return {"value": 0, "interval": None, "mean_return": returns[seed]}

    summary = summary_of({"seed": list(range(8))}, results, "train", env="e")
    row = rows(summary)[0]
    assert float(row["iqm"]) == stats.trim_mean(returns, 0.25)
    assert float(row["iqm_low"]) < float(row["iqm"]) < float(row["iqm_high"]) <= 16
    for seed, trial in enumerate(Plan("train", {"env": "e"}, {"seed": list(range(8))}).trials()):
        (tmp_path / trial.name).mkdir()
        (tmp_path / trial.name / "metrics.csv").write_text(
            f"steps,test_return\n{seed},0\n{50 + seed},{returns[seed]}\n"
        )
    colours = Image.open(io.BytesIO(curves.draw(summary, tmp_path))).convert("RGB").getcolors(2**16)
    assert max(count for count, (red, _, blue) in colours if blue > red + 15) > 5000  # The band.


def test_training_on_a_log_ranks_by_a_value_that_is_not_void():
    found = {"bc": report(1), "cql": report(2), "dqn": report(9, codes=["out_of_range"]), "td3_bc": None}
    summary = summary_of({"algorithm": list(found)}, lambda algorithm: found[algorithm], "train", data="d")
    assert ranks(summary) == {"cql": 1, "bc": 2, "dqn": 3, "td3_bc": None}


def test_no_column_but_policy_has_the_name_of_a_flag(rows):
    for command, options in ((evaluate, {}), (train, {"env": "e"})):
        command.add_flags(parser := flags.Parser())
        summary = summary_of({"seed": [0]}, lambda seed: "No.", command.__name__.rpartition(".")[2], **options)
        assert {name for name in rows(summary)[0] if f"--{name}" in parser._option_string_actions} <= {"seed", "policy"}
        assert str(summary) == "No trial has a value."
    (row,) = rows(summary_of({"policy": [["old=logged"]]}, lambda policy: report(1, names=["old"])))
    assert row["policy"] == "old=logged"


def test_warnings_reach_the_table_once(rows):
    heard = ["Skipped 1 file.", "p: not_converged: On not_converged."]
    summary = summary_of({"seed": [0, 1]}, lambda seed: report(1, codes=["not_converged"]), warnings=heard)
    assert [row["warnings"] for row in rows(summary)] == ["not_converged; Skipped 1 file."] * 2
    assert (summary.notes, str(summary).count("not_converged")) == (["Skipped 1 file."], 1)


@pytest.mark.filterwarnings("error::UserWarning")
def test_users_text_stays_text(rows):
    grid = {"data": ["=1+1", r"$\nonsense{$"], "network": ["@a\nb\x1b", "$x_$ 日本" * 50]}
    summary = summary_of(grid, lambda data, network: report(-1, names=["$^$"]) if "$" in data else "-2+3")
    first = rows(summary)[0]
    assert (first["data"], first["network"], first["error"]) == ("'=1+1", "'@a b ", "'-2+3")
    assert "\x1b" not in str(summary)
    assert Image.open(io.BytesIO(plot.draw(summary))).width == 1040
