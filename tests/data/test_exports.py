"""Tables as other tools hand them over."""

import json
import shutil

import deltalake
import duckdb
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pytest

import acme_ext
from acme_ext import load_dataset
from acme_ext.data import stream_dataset, summarize
from acme_ext.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")


def customers(actions=("call", "wait"), rows=60):
    rng = np.random.default_rng(0)
    step = np.arange(rows) % 3
    columns = {"episode": np.arange(rows) // 3, "step": step, "obs_age": rng.random(rows)}
    columns |= {"obs_plan": rng.choice(["basic", "pro"], rows), "action": rng.choice(actions, rows)}
    return pd.DataFrame(columns | {"reward": rng.random(rows), "terminated": 1 * (step == 2), "truncated": 0})


LOG = customers()
CLEAN = load_dataset(LOG).fingerprint()

TABLES = {
    "pyarrow": pa.table,
    "a record batch": pa.RecordBatch.from_pandas,
    "polars": polars.from_pandas,
    "polars with categories": lambda log: polars.from_pandas(
        log.astype({"action": "category", "obs_plan": "category"})
    ),
    "duckdb": duckdb.from_df,
}


def arrow_stream(log, path):
    with pa.ipc.new_stream(path, pa.table(log).schema) as writer:
        writer.write_table(pa.table(log), max_chunksize=7)


FILES = {
    "feather": lambda log, path: log.to_feather(path, chunksize=7),
    "polars' ipc": lambda log, path: polars.from_pandas(log).write_ipc(path),
    "an arrow stream": arrow_stream,
    "stata 10": lambda log, path: log.to_stata(path, write_index=False, version=114),
    "stata 14": lambda log, path: log.astype({"action": "category"}).to_stata(path, write_index=False, version=118),
    "delta": lambda log, path: deltalake.write_deltalake(path, log),
}


@pytest.mark.parametrize("library", TABLES)
def test_anything_that_exports_arrow(library):
    assert load_dataset(TABLES[library](LOG)).fingerprint() == CLEAN


def test_evaluate_and_recommend_take_a_polars_frame():
    frame = polars.from_pandas(customers(rows=600).assign(reward=lambda log: 1.0 * (log.action == "call")))
    assert acme_ext.evaluate(frame, {"p": "always:call"}, discount=1)["p"].value == pytest.approx(3, abs=0.05)
    rule = acme_ext.load_policy(lambda table: table.obs_plan, policy_input="table")
    assert rule.recommend(frame).tolist() == frame["obs_plan"].to_list()
    with pytest.raises(InputError, match="collect"):
        load_dataset(frame.lazy())


@pytest.mark.parametrize("kind", FILES)
def test_files_of_typed_tables(kind, tmp_path):
    FILES[kind](LOG, str(tmp_path / "log"))
    assert load_dataset(tmp_path / "log").fingerprint() == CLEAN
    assert stream_dataset(tmp_path / "log").fingerprint() == CLEAN


def test_the_numbers_behind_statas_labels(tmp_path):
    frame = LOG.drop(columns="reward").assign(alive=LOG.episode % 2)
    frame.to_stata(tmp_path / "log.dta", write_index=False, value_labels={"alive": {0: "died", 1: "lived"}})
    assert (
        load_dataset(tmp_path / "log.dta", columns={"reward": "code(alive)"}).rewards.tolist() == frame.alive.tolist()
    )


def test_a_list_of_files_is_read_in_its_own_order(tmp_path):
    unnumbered = LOG.drop(columns=["episode", "step"])
    unnumbered[:30].to_csv(tmp_path / "b.csv", index=False)
    unnumbered[30:].to_parquet(tmp_path / "a.parquet")
    paths = [tmp_path / "b.csv", str(tmp_path / "a.parquet")]
    assert load_dataset(paths).rewards == pytest.approx(LOG.reward)
    assert stream_dataset(paths).num_transitions == len(LOG)
    acme_ext.evaluate(paths, "logged", out=tmp_path / "run")
    assert json.loads((tmp_path / "run/config.json").read_text())["data"] == list(map(str, paths))
    with pytest.raises(InputError, match="No file matches .*c.csv"):
        load_dataset([*paths, tmp_path / "c.csv"])


@pytest.fixture
def delta(tmp_path):
    deltalake.write_deltalake(tmp_path / "table", LOG.assign(reward=0.0), partition_by="obs_plan")
    deltalake.write_deltalake(tmp_path / "table", LOG[:30], mode="overwrite")
    deltalake.write_deltalake(tmp_path / "table", LOG[30:].reset_index(drop=True), mode="append")
    return tmp_path / "table"


def test_a_delta_table_gives_its_current_rows(delta):
    assert load_dataset(delta).rewards == pytest.approx(LOG.reward)
    assert load_dataset(delta.parent).rewards == pytest.approx(LOG.reward)


@pytest.mark.parametrize("part", ["*/*.parquet", "obs_plan=pro", "zip"])
def test_the_files_of_a_delta_table_are_never_read_as_a_heap(delta, part):
    path = shutil.make_archive(delta.parent / "packed", "zip", delta) if part == "zip" else delta / part
    with pytest.raises(InputError, match="table of Delta"):
        load_dataset(path)


@pytest.mark.parametrize("part", ["", "data"])
def test_an_iceberg_table_is_refused(part, tmp_path):
    for folder in ("data", "metadata"):
        (tmp_path / folder).mkdir()
    (tmp_path / "metadata/00001-a.metadata.json").write_text("{}")
    LOG.to_parquet(tmp_path / "data/00000.parquet")
    with pytest.raises(InputError, match="Iceberg's own library"):
        load_dataset(tmp_path / part)


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ["звонок", "письмо"]),
        ("shift_jis", ["メール", "電話"]),
        ("cp1253", ["κλήση", "τίποτα"]),
        ("euc_kr", ["전화", "메일"]),
        ("cp1252", ["Rückruf", "Grüße"]),
        ("cp1252", ["café", "thé"]),
        ("cp1252", ["año", "promoción"]),
        ("utf-16-le", ["appel", "été"]),
    ],
)
def test_text_in_any_alphabet(encoding, names, tmp_path):
    customers(names, 3000).to_csv(tmp_path / "log.csv", index=False, encoding=encoding)
    log = load_dataset(tmp_path / "log.csv")
    assert set(log.action_labels) == set(names)
    assert "--encoding" in str(summarize(log).notes)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_lie_far_down_a_file(encoding, tmp_path):
    log = customers(rows=90_000)
    log.loc[89_000:, "action"] = "Rückruf"
    log.to_csv(tmp_path / "log.csv", index=False, encoding=encoding)
    assert load_dataset(tmp_path / "log.csv").action_labels == ("Rückruf", "call", "wait")


def test_the_encoding_can_be_named(tmp_path):
    customers(["ø", "å"]).to_csv(tmp_path / "log.csv", index=False, encoding="cp865")
    assert set(load_dataset(tmp_path / "log.csv", encoding="cp865").action_labels) == {"ø", "å"}
    with pytest.raises(InputError, match="not all in the encoding utf-8.*--encoding"):
        load_dataset(tmp_path / "log.csv", encoding="utf-8")
    for name in ("klingon", "base64"):
        with pytest.raises(InputError, match=f"--encoding is '{name}'"):
            load_dataset(tmp_path / "log.csv", encoding=name)


@pytest.mark.parametrize(
    ("zone", "start"), [("America/New_York", "2024-11-03 05:30"), ("Europe/Berlin", "2024-10-27 00:30")]
)
@pytest.mark.parametrize("pattern", ["%Y-%m-%d %H:%M %Z", "%Y-%m-%d %H:%M:%S %z %Z", "%d %b %Y %I:%M %p %Z"])
def test_the_night_that_the_clocks_go_back(zone, start, pattern):
    times = pd.Timestamp(start, tz="UTC") + pd.to_timedelta(20 * LOG.step, "min")
    log = LOG.drop(columns="step").assign(time=times.dt.tz_convert(zone).dt.strftime(pattern))
    read = load_dataset(log.sample(frac=1, random_state=0))
    assert read.fingerprint() == CLEAN
    assert read.times[0] == pytest.approx(times[0].timestamp() / 86_400, abs=1e-6)


def test_an_abbreviation_that_names_several_zones():
    times = [f"2024-10-27 0{step}:00 {'IST' if step else 'GMT'}" for step in LOG.step]
    with pytest.raises(InputError, match="'IST' does not say which offset"):
        load_dataset(LOG.drop(columns="step").assign(time=times))


def test_long_text_is_not_searched_for_dates():
    """The search took time in the square of a cell's length, and would not end here."""
    assert load_dataset(LOG.drop(columns="step").assign(remark="1abc " * 5000 + "!")).fingerprint() == CLEAN
