import json
import re
import time

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from acme_ext._utils.descriptions import read_network
from acme_ext.errors import InputError

NUMBERS = st.integers() | st.floats(allow_nan=False, allow_infinity=False)
KWARGS = st.dictionaries(st.sampled_from(["units", "rate", "strides"]), NUMBERS | st.booleans() | st.lists(NUMBERS))


@settings(max_examples=25, derandomize=True, deadline=None)
@given(kwargs=KWARGS)
def test_json_yaml_and_a_dict_agree(tmp_path_factory, kwargs):
    description, folder = {"type": "Dense", "kwargs": kwargs}, tmp_path_factory.getbasetemp()
    for name, dump in (("a.json", json.dumps), ("a.yaml", yaml.safe_dump), ("a.txt", json.dumps)):
        (folder / name).write_text(dump(description))
        assert read_network(folder / name) == read_network(description) == description


def test_a_list_is_a_sequence_and_may_use_aliases_and_exponents(tmp_path):
    (tmp_path / "a.yml").write_text("- &drop {type: Dropout, kwargs: {rate: 1e-1}}\n- <<: *drop")
    layers = [{"type": "Dropout", "kwargs": {"rate": 0.1}}] * 2
    assert read_network(tmp_path / "a.yml") == {"type": "Sequential", "kwargs": {"layers": layers}}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("type: sonnet.Linear", "network.type is 'sonnet.Linear', but a network may name no code"),
        ("- {type: Dense, kwargs: {activation: 'mine:f'}}", "network[0].kwargs.activation is 'mine:f'"),
        ("type: !!python/name:math.sqrt ''", "has the tag"),
        ("{type: Dense, type: Flatten}", "'type' is given twice"),
        ("{type: Dropout, kwargs: {rate: .nan}}", "network.kwargs.rate is nan"),
        ("{type: Dense, kwargs: {1: 2}}", "text keys"),
        ("&a [*a]", "over 10000 values"),
        ("[" * 50 + "]" * 50, "40 levels"),
        ("type: [", "plain YAML"),
        ("", "no `type`"),
        ("#" * 200_000, "KiB"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused(tmp_path, text, message):
    (tmp_path / "a.yaml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        read_network(tmp_path / "a.yaml")


@pytest.mark.parametrize("level", ["[{}]", "{{<<: [{}]}}"])
def test_aliases_that_stand_for_billions_of_values_are_refused_at_once(tmp_path, level):
    lines = ["a0: &a0 {b: 1}", *(f"a{i + 1}: &a{i + 1} " + level.format(f"*a{i}, " * 9) for i in range(12))]
    (tmp_path / "a.yaml").write_text("\n".join(lines))
    start = time.process_time()
    with pytest.raises(InputError, match="aliases"):
        read_network(tmp_path / "a.yaml")
    assert time.process_time() - start < 2


def test_a_class_and_a_missing_file_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"network\.type is a type"):
        read_network({"type": dict})
    with pytest.raises(InputError, match="No such file"):
        read_network(tmp_path / "a.json")
