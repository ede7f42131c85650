"""Workbooks, and the rows of totals that people put below a table."""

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
