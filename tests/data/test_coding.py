"""Categories, and decisions that must not depend on how a log is divided."""

import json
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.cli.main import main
from acme_ext.data import stream_dataset
from acme_ext.data.storage import stream
from acme_ext.data.tables import table
from acme_ext.errors import InputError

GEARS = ["g10", "g2", " g2", "N"]
ONE_HOT = [[0, 0, 1], [0, 1, 0], [0, 1, 0], [1, 0, 0]]


def log(rows=4, **columns):
    return {"action": [0] * rows, "reward": [1.0] * rows, "done": [0] * (rows - 1) + [1], **columns}


@pytest.fixture
def csv(tmp_path):
    columns = log(gear=GEARS, speed=[1.5, 2, 3, 4], next_gear=[*GEARS[1:], "R"], next_speed=[2, 3, 4, 5])
    pd.DataFrame(columns).to_csv(tmp_path / "log.csv", index=False)
    return tmp_path / "log.csv"


def test_categories_take_their_columns_place(csv):
    data = load_dataset(csv)
    assert data.observation_labels == (("observation", ("gear=N", "gear=R", "gear=g2", "gear=g10", "speed")),)
    assert data.observations[0].tolist() == [0, 0, 0, 1, 1.5]
    assert data.next_observations[3].tolist() == [0, 1, 0, 0, 5]


def test_categories_alone_and_in_dicts():
    assert load_dataset(log(obs=pd.Categorical(GEARS))).observations.tolist() == ONE_HOT
    data = load_dataset(log(obs=[{"car": {"gear": gear}, "at": [1, 2]} for gear in GEARS]))
    assert data.observations["car"]["gear"].tolist() == ONE_HOT
    assert data.observation_labels == (("observation/car/gear", ("gear=N", "gear=g2", "gear=g10")),)


def test_yes_and_no_are_one_flag_unless_there_is_a_third_word():
    assert load_dataset(log(obs=["yes", "no", "no", "yes"])).observations.tolist() == [[1], [0], [0], [1]]
    assert load_dataset(log(obs=["yes", "no", "maybe", "yes"])).observations.shape == (4, 3)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "oops", "2"], "row 2.*'oops'.*not a number"),
        (["?", "1.5", "?", "2.5", "?"], "row 0.*not a number"),
        ([f"user{i}" for i in range(30)], "too many different values.*--columns=observation="),
        ([f"user{i % 300}" for i in range(500)], "too many different values"),
        ([f"user{i % 20_001}" for i in range(60_003)], "too many different values.*At most 20,000"),
    ],
)
def test_text_that_is_not_categories(cells, message):
    with pytest.raises(InputError, match=message):
        load_dataset(log(len(cells), obs=cells))


@given(
    st.lists(st.tuples(st.sampled_from(["a", "b", "c9", "c10"]), st.integers(0, 2)), min_size=2, max_size=9),
    st.sampled_from([(0, 1, 2), (-1, 0.5, 7), ("up", "down", "stay")]),
    st.integers(1, 4),
)
@pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")
@settings(max_examples=40, deadline=None)
def test_parts_are_read_as_the_whole_is(tmp_path_factory, rows, labels, size):
    frame = pd.DataFrame(
        {"obs": [word for word, _ in rows], "action": [labels[index] for _, index in rows], "reward": 0}
    )
    folder = tmp_path_factory.mktemp("parts")
    for start in range(0, len(rows), size):
        frame[start : start + size].to_parquet(folder / f"{start}.parquet", index=False)
    with mock.patch.object(stream, "PART_BYTES", 2):
        parts = list(stream_dataset(folder, action_type="discrete").parts())
    names, ((_, words),) = parts[0].action_labels or range(3), parts[0].observation_labels
    assert [names[number] for part in parts for number in part.actions] == frame.action.tolist()
    assert [words[row.argmax()] for part in parts for row in part.observations] == [f"obs={x}" for x in frame.obs]


@pytest.mark.filterwarnings("ignore:The log has no episode")
def test_columns_of_many_windows(monkeypatch):
    monkeypatch.setattr(table, "_WINDOW_ROWS", 3)
    columns = {"obs_a": [0, 1, 2, 3, 4, None, 6], "obs_b": [0.5] * 7, "action": [0] * 7, "reward": [0] * 7}
    np.testing.assert_array_equal(load_dataset(columns).observations.T, [[0, 1, 2, 3, 4, np.nan, 6], [0.5] * 7])
    with pytest.raises(InputError, match="shape.*row 3"):
        load_dataset(columns | {"obs_a": [[0]] * 3 + [[0, 0]] * 4})


def test_inspect_shows_and_saves_categories(csv, capsys):
    saved = csv.with_suffix(".parquet")
    assert main(["inspect", f"--data={csv}", f"--save={saved}"]) == 0
    assert "gear=N, gear=R, gear=g2, gear=g10, speed" in capsys.readouterr().out
    assert load_dataset(saved).fingerprint() == load_dataset(csv).fingerprint()


def test_inspect_never_saves_over_or_into_its_log(csv, capsys):
    before, folder = csv.read_bytes(), csv.parent
    for data, save in ((csv, csv), (folder, folder / "all.parquet"), (folder / "*.csv", folder / "all.csv")):
        assert main(["inspect", f"--data={data}", f"--save={save}"]) == 2
        assert "somewhere else" in capsys.readouterr().err
    assert list(folder.iterdir()) == [csv] and csv.read_bytes() == before


def test_inspect_lists_problems(tmp_path, capsys):
    pd.DataFrame(log(step=[0, 1, 2, 5], obs=range(4))).to_csv(path := tmp_path / "log.csv", index=False)
    assert main(["inspect", f"--data={path}", "--json"]) == 0
    (problem,) = json.loads(capsys.readouterr().out)["problems"]
    assert (problem["kind"], problem["count"], problem["rows"]) == ("step_gap", 1, [f"row 5 of {path}"])
    assert main(["inspect", f"--data={path}"]) == 0
    assert f"Problems\n  step_gap: row 5 of {path}" in capsys.readouterr().out
