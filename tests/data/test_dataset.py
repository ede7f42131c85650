import copy
import dataclasses
import json

import numpy as np
import pytest
from tree import map_structure as map_nest

from acme_ext import Dataset
from acme_ext.data import CutSteps, summarize
from acme_ext.errors import InputError


def make(**changes):
    states = np.arange(5.0)[:, None]
    fields = {
        "observations": {"arm": {"angle": states}},
        "actions": [0, 1, 1, 1, 0],
        "rewards": [1, 2, 4, 8, 16],
        "next_observations": {"arm": {"angle": states + 1}},
        "episode_lengths": [3, 2],
        "terminated": [True, False],
        "num_actions": 3,
    }
    return Dataset(**fields | changes)


def test_nothing_changes_a_dataset():
    states = np.zeros((5, 1))
    read_only_view = states.view()
    read_only_view.flags.writeable = False
    source = {"x": states}
    data = make(observations=source, next_observations={"x": read_only_view})
    before = data.fingerprint()
    states += 1
    source.clear()
    data.observations.clear()
    for dataset in (data, copy.deepcopy(data)):
        with pytest.raises(ValueError, match="read-only"):
            dataset.rewards[0] = 0
        with pytest.raises(ValueError, match="WRITEABLE"):
            dataset.observations["x"].flags.writeable = True
        with pytest.raises(dataclasses.FrozenInstanceError):
            dataset.observations = None
        assert dataset.fingerprint() == before


def test_a_derived_dataset_shares_memory():
    data = make()
    other = dataclasses.replace(data, rewards=data.rewards * 2)
    assert np.shares_memory(data.observations["arm"]["angle"], other.observations["arm"]["angle"])
    assert other.fingerprint() != data.fingerprint()


def with_a_cut_step():
    data = make()
    arrays = {name: map_nest(lambda leaf: leaf[-1:], getattr(data, name)) for name in data.step_arrays}
    return make(cut_steps=CutSteps(episodes=[1], **arrays | {"rewards": [32]}))


def test_returns():
    data = with_a_cut_step()
    assert data.returns().tolist() == [7, 56]
    assert data.returns(0.5).tolist() == [3, 24]
    assert data.returns(horizon=2).tolist() == [3, 24]
    assert data.returns(0).tolist() == [1, 8]
    with pytest.raises(InputError, match="discount"):
        data.returns(1.5)


def test_select():
    data = with_a_cut_step()
    chosen = data.select([1, 0, 1])
    assert chosen.observations["arm"]["angle"][:, 0].tolist() == [3, 4, 0, 1, 2, 3, 4]
    assert chosen.discounts.tolist() == [1, 1, 1, 1, 0, 1, 1]
    assert chosen.returns().tolist() == [56, 7, 56]
    assert data.select(data.truncated).rewards.tolist() == [8, 16]
    assert data.select([0, 1]).fingerprint() == data.fingerprint()
    for wrong in ([], [2], [False, False]):
        with pytest.raises(InputError):
            data.select(wrong)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rewards": [1, 2, np.nan, 4, 5]}, "`rewards` holds nan in row 2"),
        ({"rewards": [1, 2]}, "`rewards` has shape"),
        ({"actions": [0, 1, 0.5, 1, 0]}, "row 2 holds 0.5"),
        ({"actions": [0, -1, 0, 1, 0]}, "row 1 holds -1"),
        ({"num_actions": None}, "give `num_actions`"),
        ({"episode_lengths": []}, "empty"),
        ({"episode_lengths": [5, 0]}, "at least 1"),
        ({"next_observations": np.zeros((5, 1))}, "must match"),
        ({"action_probs": [1, 1, 1, 0, 1]}, "row 3"),
    ],
)
def test_construction_checks(changes, message):
    with pytest.raises(InputError, match=message):
        make(**changes)


def test_summary():
    summary = json.loads(json.dumps(summarize(make()).to_json(), allow_nan=False))
    expected = {"episodes": 2, "transitions": 5, "terminated": 1, "truncated": 1, "mean_return": 15.5}
    assert summary.items() >= expected.items()
    assert summary["action_frequencies"] == {"0": 0.4, "1": 0.6, "2": 0}
    assert summary["observations"] == [
        {"name": "observation/arm/angle", "shape": [1], "dtype": "float64", "min": 0, "max": 4, "labels": None}
    ]


def test_batches_are_whole_transitions_drawn_uniformly_from_the_seed():
    data = make()
    first, second = data.as_tf_dataset(2000, seed=1).take(2).as_numpy_iterator()
    rows = first.observation["arm"]["angle"][:, 0].astype(int)
    np.testing.assert_array_equal(first.reward, 2.0**rows)
    np.testing.assert_array_equal(first.discount, rows != 2)
    np.testing.assert_array_equal(first.next_observation["arm"]["angle"][:, 0], rows + 1)
    np.testing.assert_allclose(np.bincount(rows) / 2000, 0.2, atol=0.04)
    again, other = (next(data.as_tf_dataset(2000, seed=seed).as_numpy_iterator()) for seed in (1, 2))
    assert (again.reward == first.reward).all()
    assert (other.reward != first.reward).any() and (second.reward != first.reward).any()
