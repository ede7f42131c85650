"""A tree's SQL gives the policy's own actions in real databases, and so does its snapshot in TensorFlow alone."""

import contextlib
import json
import sqlite3
import subprocess
import sys
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest
from tasks import postgres

import acme_ext
from acme_ext.cli.main import main
from acme_ext.errors import InputError
from tests.trees.trials import train

GOLDEN = Path(__file__).parents[1] / "golden" / "tree_v2"
VISITS, PLAN = 'visits "a `month`"', "order"
ODD_PLANS = ["o'clock", "a\\'); DROP TABLE members; --", "日本"]
CALL, NONE = "call 'now'\\", "none"


def members(count, seed):
    rng = np.random.default_rng(seed)
    visits = np.where(rng.random(count) < 0.2, np.nan, rng.uniform(0, 10, count).round(1))
    plans = rng.choice(np.array([*ODD_PLANS, "basic", "pro", "plus", "max", None], object), count)
    flags = {"is new": rng.random(count) < 0.5, "opted": rng.choice(["yes", "no"], count)}
    return pd.DataFrame({VISITS: visits, PLAN: plans, **flags, "zip": rng.choice(["01234", "01235", "99999"], count)})


RULES = {
    "blanks": lambda table: ~(table[VISITS] > 3.3) & (table[PLAN].isin(ODD_PLANS[:2]) | table[PLAN].isna()),
    "flags": lambda table: table["is new"] & (table.opted == "no") & (table.zip == "01234"),
}


@pytest.fixture(scope="module", params=RULES)
def case(request, tmp_path_factory):
    """The policy as it is loaded from its folder, new rows, and their actions."""
    folder, table, rule = tmp_path_factory.mktemp("run"), members(6000, 0), RULES[request.param]
    train("tree", table, {CALL: np.where(rule(table), 3, -1), NONE: 0}, noise=0.2, out=folder)
    policy, new = acme_ext.load_policy(folder), members(400, 1)
    actions = policy.recommend(new).tolist()
    assert np.mean((np.array(actions) == CALL) == rule(new)) > 0.99
    return policy, new, actions


@pytest.fixture(scope="module")
def cluster():
    try:
        programs = postgres.find_programs()
    except InputError as error:
        pytest.skip(str(error))
    with postgres.Cluster(programs, scale=1, clients=1) as cluster:
        cluster.restart({})
        yield cluster


def test_sqlite(case):
    policy, table, actions = case
    database = sqlite3.connect(":memory:")
    table.to_sql("members", database)
    found = database.execute(f"SELECT {policy.to_sql('sqlite')} FROM members ORDER BY rowid")
    assert [action for (action,) in found] == actions
    with pytest.raises(sqlite3.OperationalError, match="no such column"):
        database.execute(f"SELECT {policy.to_sql('sqlite')}")
    database.close()


def test_a_csv_file_as_each_database_imports_it(case, tmp_path):
    """SQLite makes every column text, and DuckDB makes booleans of yes and no."""
    policy, table, actions = case
    table.to_csv(path := tmp_path / "members.csv", index=False)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        pd.read_csv(path, dtype=str, keep_default_na=False).to_sql("members", database)
        assert [x for (x,) in database.execute(f"SELECT {policy.to_sql('sqlite')} FROM members")] == actions
    found = duckdb.execute(f"SELECT {policy.to_sql('duckdb')} FROM read_csv(?)", [str(path)]).fetchall()
    assert [action for (action,) in found] == actions


@pytest.mark.parametrize("blank", ["NULL", "'NaN'"])
def test_duckdb(case, blank):
    policy, table, actions = case
    database = duckdb.connect()
    database.register("given", table.reset_index())
    visits = '"visits ""a `month`"""'
    members = f"SELECT * REPLACE (COALESCE({visits}, {blank})::FLOAT AS {visits}) FROM given"
    found = database.execute(f"SELECT {policy.to_sql('duckdb')} FROM ({members}) ORDER BY index").fetchall()
    assert [action for (action,) in found] == actions


@pytest.mark.parametrize("conforming", ["on", "off"])
def test_postgresql(case, cluster, conforming):
    policy, table, actions = case
    rows = table.reset_index().to_json(orient="records", force_ascii=False)
    types = 'index int, "visits ""a `month`""" real, "order" text, "is new" boolean, opted text, zip text'
    members = f"json_to_recordset($rows${rows}$rows$) AS members({types})"
    cluster.query(f"ALTER ROLE tuner SET standard_conforming_strings = {conforming}")
    assert cluster.query(f"SELECT {policy.to_sql('postgresql')} FROM {members} ORDER BY index").split("\n") == actions


def test_an_unknown_dialect_is_refused(case):
    with pytest.raises(InputError, match="sqlite"):
        case[0].to_sql("mysql")


def test_a_stored_tree_opens_whole(tmp_path):
    policy, table = acme_ext.load_policy(GOLDEN), pd.DataFrame({"visits": [1, 5, 1], "plan": ["a", "a", "b"]})
    assert policy.recommend(table).tolist() == ["call", "none", "none"]
    assert "visits is at most 2" in policy.describe() and "AS REAL) <= 2" in policy.to_sql("sqlite")
    table.to_csv(tmp_path / "new.csv", index=False)
    call = ["recommend", f"--policy={GOLDEN}", f"--data={tmp_path / 'new.csv'}", f"--out={tmp_path / 'out.csv'}"]
    assert main([*call, "--gain_over=none"]) == 0
    assert pd.read_csv(tmp_path / "out.csv").gain_call.tolist() == pytest.approx([1, -1, -1], abs=0.2)


@pytest.mark.slow
def test_its_snapshot_needs_only_tensorflow(tmp_path):
    people = pd.DataFrame({"a": np.resize([0.0, 1.0], 400)})
    train("tree", people, {0: 0, 1: 2 * people.a - 1}, out=tmp_path)
    script = (
        "import sys; sys.modules.update(acme_ext=None, sonnet=None); import tensorflow as tf; "
        "print(tf.saved_model.load(sys.argv[1])(tf.constant([[0.0], [1.0]])).numpy().tolist())"
    )
    found = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "snapshots/policy"], capture_output=True, check=True
    )
    assert json.loads(found.stdout) == [0, 1]
