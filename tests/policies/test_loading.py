import functools
import sys

import numpy as np
import pytest

from acme_ext import load_policy
from acme_ext.errors import InputError
from acme_ext.policies.loading import name_policies

OBS = np.zeros((2, 1))


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)


def shift(obs, by=1):
    return obs + by


def test_files_and_their_helpers_of_one_name_do_not_collide(tmp_path):
    for number in (1, 2):
        write(tmp_path / f"v{number}/policy_weights.py", f"BIAS = {number}")
        write(tmp_path / f"v{number}/p.py", "import policy_weights\nact = lambda obs: obs + policy_weights.BIAS")
    policies = name_policies(["v1/p.py:act", "v2/p.py:act", "v1/p.py:act"])
    assert {name: policy(OBS)[0, 0] for name, policy in policies.items()} == {"act": 1, "act_2": 2, "act_3": 1}


def test_policies_from_one_file_share_no_state(tmp_path):
    write(tmp_path / "p.py", "import numpy as np\nR = np.random.default_rng(0)\nact = lambda obs: R.random(len(obs))")
    first, second = load_policy("p.py:act"), load_policy("p.py:act")
    np.testing.assert_array_equal(first(OBS), second(OBS))


def test_a_method_of_a_dataclass(tmp_path):
    text = "from __future__ import annotations\nimport dataclasses\n@dataclasses.dataclass\nclass A:\n  b: int\n"
    write(tmp_path / "p.py", text + "  def act(self, obs): return obs + self.b\nagent = A(5)")
    np.testing.assert_array_equal(load_policy("p.py:agent.act")(OBS), OBS + 5)


def test_a_module():
    policy = load_policy("numpy:cos")
    assert policy.name == "cos"
    np.testing.assert_array_equal(policy(OBS), OBS + 1)


def test_names(tmp_path):
    write(tmp_path / "lr=0.1/p.py", "act = abs")
    specs = [shift, functools.partial(shift, by=2), "shift_2=uniform", lambda obs: obs, "lr=0.1/p.py:act", "logged"]
    policies = name_policies(specs)
    assert list(policies) == ["shift", "shift_3", "shift_2", "policy", "act", "logged"]
    assert [policy.name for policy in policies.values()] == list(policies)
    assert list(name_policies("best=lr=0.1/p.py:act")) == ["best"]
    assert list(name_policies(shift)) == ["shift"]


def test_naming_leaves_the_given_policy_alone():
    policy = load_policy(shift)
    assert list(name_policies({"b": policy, "a": "uniform"})) == ["b", "a"]
    assert policy.name == "shift"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("unifrom", "Found no policy 'unifrom'"),
        ("", "Found no policy"),
        ("p.py", "p.py:name"),
        ("absent.py:act", "no Python file"),
        ("p.py:atc", "It defines: Agent, act"),
        ("p.py:Agent", "is a class"),
        ("p.py:SIZE", "of type int"),
        ("broken.py:act", r"ZeroDivisionError.*broken.py, line 2"),
        ("script.py:act", "__main__"),
        ("absent_package.module:act", "No module named"),
        (".", "neither a saved_model.pb"),
        ("=uniform", "empty name"),
        ([], "No policy was given"),
    ],
)
def test_bad_specs(tmp_path, spec, message):
    write(tmp_path / "p.py", "SIZE = 3\nclass Agent: pass\ndef act(obs): return obs")
    write(tmp_path / "broken.py", "\n1 / 0")
    write(tmp_path / "script.py", "raise SystemExit(3)")
    with pytest.raises(InputError, match=message):
        name_policies(spec)


def test_unknown_policy_output():
    with pytest.raises(InputError, match="logits, q_values"):
        load_policy(shift, policy_output="scores")
