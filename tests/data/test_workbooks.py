"""Workbooks, and the rows of totals that people put below a table."""

import re

import pandas as pd
import pytest

from acme_ext import load_dataset
from acme_ext.errors import InputError
from tests.data.test_episodes import walk

pytestmark = pytest.mark.filterwarnings("error::acme_ext.errors.InputWarning")

LOG = walk().drop(columns="step").assign(reward=lambda frame: frame.reward / 8, action=lambda frame: frame.index % 2)
CLEAN = load_dataset(LOG).fingerprint()


def workbook(path, **sheets):
    with pd.ExcelWriter(path) as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False, startrow=2, startcol=1)
            writer.sheets[name]["A1"] = "Weekly export"
    return path


def test_a_table_below_a_title_and_beside_a_sheet_of_notes(tmp_path):
    path = workbook(tmp_path / "log.xlsx", Notes=pd.DataFrame({"About": ["One row a week."]}), Log=LOG[::-1])
    assert load_dataset(path).fingerprint() == CLEAN


def test_several_tables_need_a_choice(tmp_path):
    path = workbook(tmp_path / "log.xlsx", Old=LOG[:7], New=LOG)
    with pytest.raises(InputError, match="'Old', 'New'.*--sheet=NAME"):
        load_dataset(path)
    assert {load_dataset(path, sheet=sheet).fingerprint() for sheet in ("New", "new", "2", 2)} == {CLEAN}
    with pytest.raises(InputError, match="no sheet 'Newer'"):
        load_dataset(path, sheet="Newer")


def test_an_error_names_the_sheet_and_the_row_as_they_are_shown(tmp_path):
    path = workbook(tmp_path / "log.xlsx", Log=LOG.assign(reward=LOG.reward.where(LOG.index != 1)))
    with pytest.raises(InputError, match="row 5 of .*log.xlsx/Log"):
        load_dataset(path)


def test_a_damaged_workbook(tmp_path):
    (path := tmp_path / "log.xls").write_bytes(b"\xd0\xcf\x11\xe0" + bytes(600))
    with pytest.raises(InputError, match="as a workbook"):
        load_dataset(path)


@pytest.mark.parametrize("label", ["Total", "Grand Total", "Summe", None])
@pytest.mark.parametrize("name", ["log.csv", "log.xlsx"])
def test_a_row_of_totals_is_left_out(label, name, tmp_path):
    totals = {"episode": label, **LOG[["obs", "reward"]].sum()}
    frame = pd.concat([LOG, pd.DataFrame([{}, totals, {}, {"episode": "Exported on Monday"}])])
    (frame.to_csv if name == "log.csv" else frame.to_excel)(tmp_path / name, index=False)
    log = load_dataset(tmp_path / name)
    assert log.fingerprint() == CLEAN and "totals" in str(log.reading.notes)


def test_a_category_called_total_is_kept(tmp_path):
    (tmp_path / "log.csv").write_text(
        "obs,action,reward,terminated\ntotal,0,1,1\npartial,1,1,1\ntotal,1,2,1\naverage day,0,3,1\n"
    )
    assert load_dataset(tmp_path / "log.csv").num_transitions == 4


@pytest.mark.parametrize("text", ["1.234,50", "0,5", "1,234.50"])
def test_typed_numbers_keep_their_values_beside_any_text(text, tmp_path):
    log = LOG.assign(reward=LOG.reward + 1.125)
    path = workbook(tmp_path / "log.xlsx", Log=log.assign(invoice=text))
    assert load_dataset(path).fingerprint() == load_dataset(log).fingerprint()


def test_typed_numbers_and_european_text_in_one_column(tmp_path):
    rewards = [1.125, "2,5", "1.234,75", *[3.0] * (len(LOG) - 3)]
    path = workbook(tmp_path / "log.xlsx", Log=LOG.assign(reward=rewards))
    assert load_dataset(path).rewards[:4].tolist() == [1.125, 2.5, 1234.75, 3]


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    LOG.assign(step=LOG.groupby("episode").cumcount()).set_index(["episode", "step"]).to_excel(tmp_path / "log.xlsx")
    log = load_dataset(tmp_path / "log.xlsx")
    assert log.fingerprint() == CLEAN
    assert "merged cells of 'episode'" in str(log.reading.notes)


def test_a_merged_reward_may_be_a_total(tmp_path):
    frame = LOG.drop(columns="reward").assign(profit=LOG.episode + 1, step=LOG.groupby("episode").cumcount())
    frame.set_index(["profit", "step"]).to_excel(tmp_path / "log.xlsx")
    with pytest.raises(InputError, match="'profit' has cells that are merged"):
        load_dataset(tmp_path / "log.xlsx", columns={"reward": "profit"})


@pytest.mark.parametrize("error", ["#DIV/0!", "#REF!", "#NAME?"])
@pytest.mark.parametrize("name", ["log.csv", "log.xlsx"])
@pytest.mark.parametrize("usual", [0.5, "basic"])
def test_the_error_of_a_formula_is_neither_a_blank_nor_a_category(error, name, usual, tmp_path):
    frame = LOG.assign(plan=[usual, error, *[usual] * (len(LOG) - 2)])
    (frame.to_csv if name == "log.csv" else frame.to_excel)(tmp_path / name, index=False)
    with pytest.raises(InputError, match=re.escape(error)):
        load_dataset(tmp_path / name, columns={"observation": "plan", "next_observation": ""})
    assert load_dataset(tmp_path / name).fingerprint() == CLEAN
