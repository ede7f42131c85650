"""Dates order the rows and count steps, however they are spelt."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.data import stream_dataset
from acme_ext.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

SPELLINGS = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y", "%m/%d/%y", "%d/%m/%y"),
    *("%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%d %B %Y", "%A, %B %d, %Y", "%G-W%V", "%-m/%-d/%Y %-I:%M %p"),
    *(
        "%d.%m.%Y %H:%M",
        "%Y-%m-%dT%H:%M:%SZ",
        "%Y-%m-%d %H:%M:%S+02:00",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%d %H:%M EST",
        "%Y%m%d%H%M%S",
    ),
]


def panel(dates, customers=3):
    """The observation counts each customer's steps."""
    steps = np.tile(np.arange(len(dates)), customers)
    columns = {"episode": np.repeat(np.arange(customers), len(dates)), "obs": 1.0 * steps, "action": steps % 2}
    return pd.DataFrame(columns | {"reward": steps**2, "date": pd.DatetimeIndex(dates)[steps]})


def spelt(frame, spelling, folder):
    frame.assign(date=frame.date.dt.strftime(spelling)).to_csv(folder / "log.csv", index=False)
    return folder / "log.csv"


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.sampled_from(SPELLINGS), st.integers(0, 900), st.integers(0, 99))
def test_any_spelling_in_any_order_with_copies_and_a_gap_reads_as_numbered(tmp_path_factory, spelling, day, seed):
    frame = panel(pd.Timestamp("2022-01-01") + pd.to_timedelta(day + 7 * np.arange(30), "D")).drop(index=40)
    expected = load_dataset(frame.drop(columns="date").assign(step=frame.obs))
    messy = pd.concat([frame, frame[5:9]]).sample(frac=1, random_state=seed)
    log = load_dataset(spelt(messy, spelling, tmp_path_factory.mktemp("dates")))
    assert log.fingerprint() == expected.fingerprint() and log.num_cut_steps == 4


@pytest.mark.parametrize("frequency", ["MS", "ME", "QS", "B", "D", "h", "100ms"])
def test_a_calendar_has_no_gaps_but_a_missing_row(frequency):
    frame = panel(pd.date_range("2023-10-02", periods=40, freq=frequency, tz="Europe/Paris"))
    assert not load_dataset(frame).reading.problems
    assert [(x.kind, x.count) for x in load_dataset(frame.drop(index=7)).reading.problems] == [("step_gap", 1)]


def test_irregular_times_only_order_the_rows():
    waits = np.random.default_rng(0).exponential(1e5, 50).cumsum().round()
    log = load_dataset(panel(pd.to_datetime(waits, unit="s"))[::-1])
    assert (log.observations[:, 0] == log.steps).all() and not log.reading.problems


def test_several_steps_a_day_keep_their_order_unless_that_is_lost():
    frame = panel(pd.date_range("2024-01-01", periods=8).repeat(3))
    log = load_dataset(frame)
    assert (log.observations[:, 0] == log.steps).all() and log.num_transitions == 69
    with pytest.raises(InputError, match="same time.*--columns=step=NAME"):
        load_dataset(frame.sample(frac=1, random_state=0))


@pytest.mark.parametrize("spelling", ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M", "%y/%m/%d"])
def test_an_ambiguous_date_asks(spelling, tmp_path):
    frame = panel(pd.date_range("2024-03-01", periods=12))
    path = spelt(frame[::-1], spelling, tmp_path)
    for read in (load_dataset, stream_dataset):
        with pytest.raises(InputError, match="--date_format=%d/%m/%[yY] or --date_format=%m/%d/"):
            read(path)
    for answer in (spelling, spelling.replace(".", "/").split()[0]):
        assert load_dataset(path, date_format=answer).fingerprint() == load_dataset(frame).fingerprint()


@pytest.mark.parametrize(
    ("dates", "words"),
    [(["13/01/2024", "01/14/2024"], "day first and others month first"), (["13/01/2024", "soon"], "'soon'.*row 1")],
)
def test_dates_that_make_no_sense(dates, words):
    with pytest.raises(InputError, match=words):
        load_dataset({"episode": [0, 0], "date": dates, "obs": [0, 1], "action": [0, 1], "reward": [0, 0]})


def test_dates_under_another_name_are_asked_about_only_where_they_would_matter():
    frame = panel(pd.date_range("2024-01-01", periods=20)).rename(columns={"date": "week_start"})
    with pytest.raises(InputError, match="--columns=time=week_start"):
        load_dataset(frame[::-1])
    assert load_dataset(frame[::-1], columns={"time": "week_start"}).fingerprint() == load_dataset(frame).fingerprint()


@pytest.mark.parametrize("spelling", ["%H:%M:%S", "%I:%M %p", "%H"])
def test_a_date_and_a_time_of_day_in_two_columns(spelling, tmp_path):
    hours = np.arange(30) * 24 + np.random.default_rng(0).integers(24, size=30)
    frame = panel(pd.Timestamp("2024-01-01") + pd.to_timedelta(hours, "h"))
    split = frame.assign(time=frame.date.dt.strftime(spelling))
    log = load_dataset(spelt(split.sample(frac=1, random_state=0), "%Y-%m-%d", tmp_path))
    assert (log.observations[:, 0] == log.steps).all()
    if ":" in spelling:
        with pytest.raises(InputError, match="--columns=time=DATE,TIME"):
            load_dataset(spelt(split, "%Y-%m-%d", tmp_path), columns={"time": "time"})


@pytest.mark.parametrize(("spelling", "answer"), [("%Y%m", None), ("%Y%m", "%Y%m"), ("%b-%y", "%b-%y"), ("%D", "%D")])
def test_months_have_no_gap_at_the_turn_of_the_year(spelling, answer, tmp_path):
    frame = panel(pd.date_range("2022-09-01", periods=30, freq="MS"))
    log = load_dataset(spelt(frame[::-1], spelling, tmp_path), date_format=answer)
    assert log.fingerprint() == load_dataset(frame).fingerprint() and not log.reading.problems


@pytest.mark.parametrize(("answer", "words"), [(None, "no full date.*%b-%y"), ("%d/%d/%Y", "no pattern")])
def test_a_month_with_one_number_needs_its_pattern(answer, words, tmp_path):
    with pytest.raises(InputError, match=words):
        load_dataset(
            spelt(panel(pd.date_range("2022-09-01", periods=9, freq="MS")), "%b-%y", tmp_path), date_format=answer
        )
