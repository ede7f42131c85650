import concurrent.futures
import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from acme_ext.errors import StorageError
from acme_ext.workflows.runtime.metrics import MetricsLogger

GOLDEN = Path(__file__).parents[1] / "golden" / "run_v1" / "metrics.csv"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "metrics.csv"


def rows(logger):
    seen = []
    logger.discard(seen.append)
    return seen


def test_late_keys_and_a_resume_give_one_table_without_closing(path):
    logger = MetricsLogger(path)
    logger.write({"step": 1, "loss": np.float32(3e-4)})
    logger.write({"step": np.array(2), "value": -1.5})
    MetricsLogger(path).write({"value": None, "step": 3})
    assert path.read_text() == "step,loss,value\n1,0.0003,\n2,,-1.5\n3,,\n"


def test_a_crash_at_any_byte_costs_only_the_unfinished_line(path):
    whole = 'step,name\n1,"é,a"\n22,b\n'.encode()
    for size in range(len(whole) + 1):
        path.write_bytes(whole[:size])
        logger = MetricsLogger(path)
        logger.write({"step": 3})
        survivors = [{"step": 1, "name": "é,a"}, {"step": 22, "name": "b"}][: max(whole[:size].count(b"\n") - 1, 0)]
        assert rows(logger) == [*survivors, {"step": 3}]


def test_rows_past_a_restored_step_are_discarded(path):
    logger = MetricsLogger(shutil.copy(GOLDEN, path))
    assert logger.discard(lambda row: row["policy"] == "=a" and row["step"] > 10) == 1
    logger.write({"policy": "=a", "step": 20, "loss": 0.125})
    assert path.read_text() == "policy,step,loss\n'=a,10,0.5\nb,20,-0.001\n'=a,20,0.125\n"


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "\r=1", " =1"])
def test_formulas_stay_text(path, text):
    MetricsLogger(path).write({text: text, "number": -2})
    (key, _), (cell, number) = csv.reader(path.read_text().splitlines())
    assert (key[0], cell[0], number) == ("'", "'", "-2")


TEXT = st.text("ab1.e-=', \"é", min_size=1)


@given(st.lists(st.dictionaries(TEXT, TEXT | st.integers() | st.floats(allow_nan=False), min_size=1), max_size=4))
def test_rows_read_back_as_written(written):
    with tempfile.TemporaryDirectory() as folder:
        for row in written:
            MetricsLogger(Path(folder, "m.csv")).write(row)
        assert rows(MetricsLogger(Path(folder, "m.csv"))) == written


def test_threads_lose_no_row(path):
    logger = MetricsLogger(path)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda step: logger.write({"step": step, f"key{step // 20}": 1}), range(200)))
    assert sorted(row["step"] for row in rows(logger)) == list(range(200))


def test_a_write_that_fails_halfway_leaves_whole_rows(path):
    resource = pytest.importorskip("resource")
    logger = MetricsLogger(path)
    logger.write({"step": 1})
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(StorageError, match="Cannot write"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (10, limits[1]))
        try:
            logger.write({"step": 123456789})
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    logger.write({"step": 2})
    assert path.read_text() == "step\n1\n2\n"
