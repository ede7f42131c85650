"""Text tables as people save them, read in blocks of any size."""

import contextlib
import csv
import gzip
import io
import json
import lzma
import random
import zipfile
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.data import limits, summarize
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.registry import file_format
from acme_ext.data.formats.text import decoding, delimited
from acme_ext.data.tables import cells
from acme_ext.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

BLOCKS = st.sampled_from([16, 90, 300, 1 << 20])
NOTES = ["plain", 'a "quote"', "two\nlines", "\n", "a;b,c", "März €", '"', "", "{'open"]


def seeded(examples):
    return settings(derandomize=True, max_examples=examples, deadline=None, database=None)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "log"

    def load(content, block=1 << 20, **options):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        with mock.patch.object(decoding, "SHARD_BYTES", block):
            return load_dataset(path, **options)

    return load


def table(rows, delimiter=",", **dialect):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **dialect).writerows(rows)
    return out.getvalue()


def with_observations(values, delimiter=","):
    return table([["obs", "action", "reward"], *([value, 0, 1] for value in values)], delimiter)


def random_log(rng):
    ids = rng.choice([[3, 4, 10], ["é1", "é2", "é10"], ["007", "008", "a"], [2**63 - 1, 2**63, 2**63 + 1]])
    return [
        {
            "episode": episode,
            "step": step,
            "obs_0": rng.choice([1, 2, -0.5, 1234.25]),  # So a block may hold only integers.
            "obs_1": round(rng.gauss(0, 1), 5),
            "action": rng.choice(["left", "right"]),
            "reward": rng.choice([0, 1, 2.5]),
            "terminated": step == length - 1,
        }
        for episode in ids
        for length in [rng.randint(1, 4)]
        for step in range(length)
    ]


def assert_holds(data, log):
    assert data.observations.tolist() == [[row["obs_0"], row["obs_1"]] for row in log]
    assert [data.action_labels[action] for action in data.actions] == [row["action"] for row in log]
    assert data.rewards.tolist() == [row["reward"] for row in log]
    assert data.episode_lengths.tolist() == [row["step"] + 1 for row in log if row["terminated"]]
    assert data.terminated.all()


def random_csv(log, rng):
    delimiter = rng.choice(",;\t|")
    mark = rng.choice(".,") if delimiter != "," else "."
    flags = rng.choice([("False", "True"), ("FALSE", "TRUE"), ("0.0", "1.0"), ("0", "1")])
    spell = rng.choice([str, str.upper, str.title, " {} ".format])

    def cell(value):
        value = flags[value] if isinstance(value, bool) else value
        return str(value).replace(".", mark)

    header = [*map(spell, log[0]), "note"]
    rows = [[*map(cell, row.values()), rng.choice(NOTES)] for row in rng.sample(log, len(log))]
    if rng.random() < 0.3:
        header, rows = ["", *header], [[index, *row] for index, row in enumerate(rows)]
    header, rows = (
        header + [""] * (rng.random() < 0.2),
        [row + end for end in [[""] * rng.randint(0, 1)] for row in rows],
    )
    for extra in ([], [""] * len(rows[0]), header):
        if rng.random() < 0.3:
            rows.insert(rng.randint(1, len(rows)), extra)
    ending = rng.choice(["\n", "\r\n"])
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    above = rng.choice(["", f"Trips in März{ending}{ending}", f"sep={delimiter}{ending}"])
    return above + table([header, *rows], delimiter, lineterminator=ending, quoting=quoting)


def random_json(log, rng):
    rows = [{**row, "note": rng.choice([*NOTES, 1, None, "[{" * 20])} for row in rng.sample(log, len(log))]
    lines = [json.dumps(dict(rng.sample(list(row.items()), len(row))), ensure_ascii=False) for row in rows]
    return rng.choice(
        [
            rng.choice(["\n", "\r\n", "\r", "\n\n", "\n \n", ",\n"]).join(lines),
            json.dumps(rows, indent=rng.choice([None, 1])),
            "\n".join(json.dumps(row, indent=2) for row in rows),
        ]
    )


@given(st.integers(0, 2**32), st.sampled_from([random_csv, random_json]), BLOCKS)
@seeded(150)
def test_any_dialect_in_any_blocks_gives_the_clean_table(read, seed, write, block):
    rng = random.Random(seed)
    log = random_log(rng)
    content = write(log, rng).encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252", "utf-32"]))
    assert_holds(read(rng.choice([bytes, gzip.compress])(content), block), log)


@given(st.text('a,"\n', max_size=14))
@seeded(300)
def test_blocks_end_where_the_csv_module_ends_a_row(content):
    lines = (content + "z").splitlines(keepends=True)
    reader = csv.reader(lines)
    ends = [0, *(reader.line_num for _ in reader)]
    assert delimited._end_of_rows(content.encode(), ",") == len("".join(lines[: ends[-2]]))


@pytest.mark.parametrize("block", [40, 1 << 20])
def test_errors_name_the_true_row(read, block):
    rows = 'Title\nobs,action,reward,note\n1,0,1,"a\nb"\n\nobs,action,reward,note\n' + "2,1,1,c\n" * 20
    with pytest.raises(InputError, match="row 26 of.*'four'"):
        read(rows + "3,0,four,d\n", block)
    with pytest.raises(InputError, match="row 26 has 2 cells"):
        read(rows + "3,0\n", block)
    assert "repeat the header" in str(summarize(read(rows, block)).notes)
    lines = '{"obs": 1, "action": 0, "reward": 1}\n\n' * 10
    with pytest.raises(InputError, match="row 21 of.*'four'"):
        read(lines + '{"obs": 1, "action": 0, "reward": "four"}', block)
    with pytest.raises(InputError, match="Line 21 of"):
        read(lines + "null\n", block)


@pytest.mark.parametrize("line", ["1,2\n", '{"a": 1}\n'])
def test_shards_are_small_and_numbered(tmp_path, monkeypatch, line):
    monkeypatch.setattr(decoding, "SHARD_BYTES", 1000)
    header = "a,b\n" * ("," in line)
    (tmp_path / "log").write_text(header + line * 2000)
    file = File(tmp_path / "log")
    shards = list(file_format(file).read(file))
    sizes = [shard.rows.num_rows for shard in shards]
    assert sum(sizes) == 2000 and max(sizes) <= 1000 // len(line) + 1
    assert [shard.first_row for shard in shards] == np.cumsum([1 + bool(header), *sizes[:-1]]).tolist()


@pytest.mark.parametrize("shape", [(2,), (40,), (2, 3), (2, 2, 2)])
@pytest.mark.parametrize("spell", [str, repr, lambda x: json.dumps(x.tolist()), lambda x: repr(list(x))])
def test_printed_arrays(read, shape, spell):
    values = (np.random.default_rng(0).integers(-99, 99, (3, *shape)) / 4).astype(np.float32)
    np.testing.assert_array_equal(read(with_observations(map(spell, values)), 64).observations, values)


@pytest.mark.parametrize("delimiter", ",;")
def test_printed_dicts(read, delimiter):
    values = [
        "{'xy': array([1., 2.], dtype=float32), 'arm': {'angle': np.float64(0.5), 'on': True}}",
        '{"arm": {"on": false, "angle": -1e-3}, "xy": [3, 4]}',
    ]
    for block in (16, 1 << 20):
        observations = read(with_observations(values, delimiter), block).observations
        assert observations["xy"].tolist() == [[1, 2], [3, 4]]
        assert {key: x.tolist() for key, x in observations["arm"].items()} == {
            "angle": [[0.5], [-0.001]],
            "on": [[1], [0]],
        }


def test_an_unused_column_may_hold_anything(read):
    infos = ["{'a': 1}", "{}", "{'b': [{'c': ...}]", "<object>", "", "{'a': {'d': 2}}"]
    content = table([["obs", "action", "reward", "info"], *([1, 0, 1, info] for info in infos)])
    assert read(content, 16).num_transitions == 6


@pytest.mark.parametrize(
    ("values", "delimiter", "expected"),
    [
        (["1,234.5", "2,000", "7"], ",", [1234.5, 2000, 7]),
        (["1,234,567", "2,000"], "\t", [1234567, 2000]),
        (["1.234,5", "2.000", "0,25"], ";", [1234.5, 2000, 0.25]),
        (["1\xa0234,5", "2 000", "\N{MINUS SIGN}0,5"], ";", [1234.5, 2000, -0.5]),
        (["1'234.5", "3"], ";", [1234.5, 3]),
        (["1"] * 300 + ["0,5"], ";", [1] * 300 + [0.5]),
        (["[0,5 1,5]", "[2,5; 3]", "[4, 5,25]"], ";", [0.5, 1.5, 2.5, 3, 4, 5.25]),
        (["[0.5,1.5]", "[2, 3]"], ";", [0.5, 1.5, 2, 3]),
        (["[1,2]", "(3, 4)"], ",", [1, 2, 3, 4]),
    ],
)
def test_separators_that_have_one_meaning(read, values, delimiter, expected):
    assert read(with_observations(values, delimiter)).observations.ravel().tolist() == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_observations([np.zeros(2000)]), r"row 2.*printed with '\.\.\.'"),
        (with_observations(["[0,5,1,5]"], ";"), "row 2.*may be decimal marks"),
        (with_observations(["[0,5 1,5]"], "\t"), "row 2.*may be decimal marks"),
        (with_observations(["1,250", "3"]), "row 2.*no thousands separators"),
        (with_observations(["[1, 2]", "[1, , 2]"]), "row 3.*number missing"),
        (with_observations(["[[1], [2]]", "[[1], [2, 3]]"]), "row 3.*several lengths"),
        (with_observations(["[[1], [2]]", "[[1], [2]"]), "row 3.*not closed"),
        (with_observations(["{'x': 1}", "{'y': 1}"]), "row 3.*differs in keys"),
        (with_observations(["[print(1)]"]), "'print', which is not a number"),
        ("obs,action,reward\n1,0,1,\n2,0,1,5\n", "row 3.*column 4 lies past the header"),
        ("obs,action,reward\n" + "[1, 2, 3, 4],0,1\n" * 3, "row 2 has 6 cells.*in quotes"),
        ('[{"obs": 1, "action": 0, "reward": 1},', "not closed"),
        ('[{"obs": 1, "action": 0, "reward": 1}, 5]', "Record 2"),
        ('{"obs": 1, "action": 0, "reward": 1, "obs": 2}', "Line 1.*key twice"),
        (pd.DataFrame({"obs": [1, 2], "action": 0, "reward": 1}).to_json(), "orient='records'"),
    ],
    ids=range(15),
)
def test_doubtful_cells_are_refused(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_ids_that_look_alike_are_one_episode(read):
    ids = ["é 1", "e\N{COMBINING ACUTE ACCENT} 1", "é\N{NO-BREAK SPACE}1", "é 1\0\0", " é 1 "]
    content = "episode,obs,action,reward\n" + "".join(f"{name},1,0,1\n" for name in ids)
    assert read(content).returns().tolist() == [5]


def test_a_space_before_a_quoted_cell(read):
    assert read('action, obs, reward\n0, "[1, 2]", 1\n').observations.tolist() == [[1, 2]]


def test_keys_that_come_and_go(read):
    extras = [{"a": 1}, {}, {"obs_late": 2}, {}]
    data = read("\n".join(json.dumps({"obs_x": 1, "action": 0, "reward": 1, **extra}) for extra in extras), 16)
    np.testing.assert_array_equal(data.observations.T, [[1, 1, 1, 1], [np.nan, np.nan, 2, np.nan]])


def test_large_fractions_are_not_taken_for_ids():
    assert cells.is_rounded(pa.chunked_array([[1.0, 2.0**53]]))
    assert not cells.is_rounded(pa.chunked_array([[1.0, 0.5, 2.0**53]]))


def zipped(content):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("log", content)
    return out.getvalue()


PACKERS = [gzip.compress, zipped, lambda x: lzma.compress(x, preset=0), lambda x: pa.compress(x, "zstd", asbytes=True)]


@given(st.integers(0, 2**32), BLOCKS)
@seeded(250)
def test_a_garbled_file_is_read_or_refused(read, seed, block):
    rng = random.Random(seed)
    log = [{**row, "episode": str(row["episode"])} for row in random_log(rng)]
    frame = pd.DataFrame([{"obs": {"xy": [[1.5, 2]], "on": True}, "action": 0, "reward": 1}] * 3)
    writers = [lambda: random_csv(log, rng), lambda: random_json(log, rng), frame.to_csv, frame.to_parquet]
    content = rng.choice([*writers, lambda: frame.to_json(orient="records", lines=True)])()
    content = bytearray(rng.choice([bytes] * 8 + PACKERS)(content.encode() if isinstance(content, str) else content))
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(content))
        noise = rng.choice([rng.randbytes(2), bytes(rng.choices(b"[]{}\"',;:\n\r\\ 0", k=2)), b"null", b""])
        content[start : start + rng.choice([0, 1, 5, 10**6])] = noise
    with contextlib.suppress(InputError):
        assert read(bytes(content), block).num_transitions <= max(len(log), 3)


@pytest.mark.parametrize("pack", PACKERS)
def test_a_bomb_is_refused(read, monkeypatch, pack):
    monkeypatch.setattr(limits, "_UNPACKED_FLOOR", 1 << 16)
    with pytest.raises(InputError, match="unpacks to over"):
        read(pack(b"obs,action,reward\n" + b"0,0,0\n" * 400_000))


def test_parquet_that_declares_too_much_is_refused(read, monkeypatch):
    monkeypatch.setattr(limits, "_DECLARED_FLOOR", 1 << 16)
    monkeypatch.setattr(limits, "_DECLARED_RATIO", 100)
    with pytest.raises(InputError, match="claims to hold"):
        read(pd.DataFrame({"obs": np.zeros(500_000)}).to_parquet())


DEEP = "[" * 100_000 + "]" * 100_000
WIDE = [f"obs_{index}" for index in range(limits.MOST_COLUMNS + 1)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (table([WIDE, [0] * len(WIDE)]), "20,001 columns"),
        (json.dumps(dict.fromkeys(WIDE, 0)), "20,001 columns"),
        ("".join(f'{{"{name}": 0}}\n' for name in WIDE[:15_000]), "claims to hold"),
        (f'{{"obs": {DEEP}}}', "nested more than 16"),
        (f'{{"a": "]]\n{{"obs": {DEEP}}}', "Line 1"),
        (f'[{{"obs": {DEEP}}}]', "nested more than 16"),
        (with_observations([DEEP]), "nested more than 16"),
        ('obs,action,reward\n1,0,"1\n' + "1,0,1\n" * 400_000, "record of over 1 MiB"),
        ('{"obs": "' + "x" * 2**21, "record of over 1 MiB"),
        ('[{"obs": "' + "x" * 2**21, "record of over 1 MiB"),
    ],
    ids=range(10),
)
def test_limits(read, monkeypatch, content, message):
    monkeypatch.setattr(limits, "LONGEST_RECORD", 1 << 20)
    with pytest.raises(InputError, match=message):
        read(content)
