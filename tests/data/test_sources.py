import bz2
import contextlib
import gzip
import io
import lzma
import subprocess
import sys
import warnings
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.errors import InputError, InputWarning

CSV = """\
episode,obs_0,obs_1,action,reward,terminated,truncated
7,0.5,1000000000.25,0,1,0,0
7,1.5,1000000001.25,1.0,2.5,1,0
8,2.5,1000000002.25,1,4,0,0
8,3.5,1000000003.25,0,8,0,1
"""
FRAME = pd.read_csv(io.StringIO(CSV))


def zipped(text):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr("logs/log.csv", text)
        archive.writestr("logs/README.md", "About")
    return content.getvalue()


FILES = {
    "csv": CSV,
    "tsv": CSV.replace(",", "\t"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "spaces and capitals": CSV.upper().replace(",", " , "),
    "byte-order mark and crlf": CSV.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": CSV.encode("utf-16"),
    "title": "Trips, März\n\n".encode("cp1252") + CSV.encode(),
    "empty rows": CSV.replace("\n8", "\n\n  \n,,,,,,\n8"),
    "savetxt": "# " + CSV,
    "index": FRAME.to_csv(),
    "json lines": FRAME.to_json(orient="records", lines=True),
    "parquet": FRAME.to_parquet(),
    "gzip": gzip.compress(CSV.encode(), mtime=0),
    "bzip2": bz2.compress(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zstd": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "lz4": pa.compress(CSV.encode(), "lz4", asbytes=True),
    "zip": zipped(CSV),
}


def encode(content):
    return content.encode() if isinstance(content, str) else content


def write(path, content):
    path.write_bytes(encode(content))
    return path


def check(data):
    assert data.observations.tolist() == [[i + 0.5, 1e9 + i + 0.25] for i in range(3)]
    assert (data.actions.tolist(), data.num_actions) == ([0, 1, 1], 2)
    assert data.returns().tolist() == [3.5, 12]
    assert data.terminated.tolist() == [True, False]


@pytest.mark.parametrize("form", FILES)
def test_the_format_is_found_from_the_content(tmp_path, form):
    check(load_dataset(write(tmp_path / "log[1]", FILES[form])))


def test_episodes_span_shards_in_natural_order(tmp_path):
    header, *rows = CSV.splitlines(keepends=True)
    for number, row in zip((9, 10, 11, 100), rows, strict=True):
        write(tmp_path / f"part{number}.csv", header + row)
    write(tmp_path / "_SUCCESS", "")
    check(load_dataset(tmp_path))
    check(load_dataset(f"{tmp_path}/part*.csv"))
    write(tmp_path / "part11.csv", header + rows[2].replace(",4,", ",four,"))
    with pytest.raises(InputError, match=r"row 2 of \S*part11.csv.*'four'"):
        load_dataset(tmp_path)
    write(tmp_path / "part11.csv", CSV.replace("reward", "gain"))
    with pytest.raises(InputError, match="part11.csv has 'gain', 'reward'"):
        load_dataset(tmp_path)


def test_folder_names_are_columns(tmp_path):
    FRAME.assign(step=[0, 1, 0, 1]).to_parquet(tmp_path / "steps", partition_cols=["episode", "action"])
    check(load_dataset(tmp_path / "steps"))


def test_list_and_struct_cells(tmp_path):
    cells = [{"xy": [i, -i], "arm": {"angle": i / 2}} for i in range(4)]
    frame = FRAME.drop(columns=["obs_0", "obs_1"]).assign(obs=cells)
    for content in (frame.to_parquet(), frame.to_json(orient="records", lines=True)):
        data = load_dataset(write(tmp_path / "log", content))
        assert data.observations["xy"].tolist() == [[0, 0], [1, -1], [2, -2]]
        assert data.next_observations["arm"]["angle"][2] == 1.5


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CSV.splitlines()[0], "is empty"),
        (CSV.split("\n", 1)[1], "no header"),
        ("Title\n" + CSV.replace("\n8,2.5,1000000002.25", "\n\n8,2.5,inf"), "'obs_1' is infinite in row 6 of"),
        (CSV.replace(",4,", ",,"), "'reward' is blank or NaN in row 4 of"),
        (CSV[:-9], "row 5 has 3 cells"),
        (CSV.replace("obs_1", "obs_0"), "more than one column named 'obs_0'"),
        ("obs\taction\treward\n1\t0\t1,250\n", "'1,250', which is not a number"),
        ("obs;action;reward\n0,5;0;900\n0,25;0;1.250\n", "row 3.*thousands"),
        ("obs,action,reward\n1,0,(5)\n", "not a number"),
        ('obs,action,reward,note\n1,0,1,"open\n2,0,1,x\n', "row 2.*quotation"),
        ("# About\n" + FILES["json lines"], "Line 1"),
        (FILES["json lines"][:-9], "Line 4"),
        (FILES["parquet"][:-9], "cannot be read as Parquet"),
        (FILES["gzip"][:-9], "cannot be unpacked"),
        (b"\x80\x04\0\0", "no known format"),
    ],
    ids=range(16),
)
def test_a_bad_file_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write(tmp_path / "log", content))


def test_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="No file matches"):
        load_dataset(tmp_path / "log.csv")


@given(st.sampled_from(list(FILES)), st.floats(0, 1), st.binary(max_size=3), st.booleans())
@settings(derandomize=True, max_examples=400, deadline=None, database=None)
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, form, where, noise, cut):
    content = encode(FILES[form])
    index = int(where * len(content))
    damaged = content[:index] + noise + (b"" if cut else content[index + len(noise) :])
    with warnings.catch_warnings(), contextlib.suppress(InputError):
        warnings.simplefilter("ignore", InputWarning)
        assert load_dataset(write(tmp_path_factory.getbasetemp() / "damaged", damaged)).num_transitions <= 4


def test_reading_imports_neither_tensorflow_nor_pandas(tmp_path):
    forms = ("csv", "spaces and capitals", "empty rows", "json lines", "parquet")
    paths = [write(tmp_path / form, FILES[form]) for form in forms]
    script = """
import sys
from acme_ext.data import load_dataset, summarize
print([summarize(load_dataset(path)).mean_return for path in sys.argv[1:]], {"tensorflow", "pandas"} & set(sys.modules))
"""
    result = subprocess.run([sys.executable, "-c", script, *paths], capture_output=True, text=True, check=True)
    assert result.stdout.strip() == f"{[7.75] * 5} set()"


def test_an_episode_that_runs_on_into_the_next_file_is_asked_about(tmp_path):
    for name, flag in (("a.csv", 0), ("b.csv", 1), ("c.csv", 1)):
        (tmp_path / name).write_text(f"obs,action,reward,terminated\n1,0,1,1\n2,1,1,{flag}\n")
    with pytest.raises(InputError, match="row 3 of .*a.csv, the last of its file"):
        load_dataset(tmp_path)
    assert load_dataset(tmp_path, columns={"episode": ""}).episode_lengths.tolist() == [1, 2, 1, 1, 1]


@pytest.mark.parametrize("slip", ["RIGHT", "right.", "\N{FULLWIDTH LATIN SMALL LETTER R}ight"])
def test_one_name_typed_in_two_ways_is_refused(slip):
    with pytest.raises(InputError, match="Spell them alike"):
        load_dataset({"obs": [1, 2, 3], "action": ["left", "right", slip], "reward": [0, 0, 0], "done": [0, 0, 1]})
