import collections
import importlib.util

import acme
import gymnasium
import numpy as np
import pytest
import tree
from dm_env import specs
from gymnasium import spaces

from acme_ext.environments import make_environment
from acme_ext.errors import InputError
from tests.environments import toys

HAS_CONTROL = importlib.util.find_spec("dm_control") is not None
needs_control = pytest.mark.skipif(not HAS_CONTROL, reason="needs the dm_control extra")


def play(environment, steps, action=None):
    action = environment.action_spec().generate_value() if action is None else action
    return [environment.reset(), *(environment.step(action) for _ in range(steps))]


def numbers(timesteps):
    return np.concatenate([np.ravel(leaf) for leaf in tree.flatten(timesteps) if leaf is not None]).tolist()


@pytest.mark.parametrize(
    ("name", "limit"),
    [
        ("gymnasium:CartPole-v1", 500),
        ("gymnasium:Pendulum-v1", 200),
        ("gymnasium:Blackjack-v1", None),
        ("bsuite:catch/0", None),
        ("bsuite:catch_noise/0", None),
        ("tests.environments.toys:Lottery", None),
        pytest.param("dm_control:cartpole/swingup", 1000, marks=needs_control),
    ],
)
def test_steps_follow_the_specs_and_a_seed_repeats_them(name, limit, capsys):
    environment = make_environment(name, seed=1, action_noise=0.3)
    spec, first = acme.make_environment_spec(environment), play(environment, 40)
    assert environment.time_limit == limit and environment.seedable
    for step in first:
        tree.map_structure(lambda wanted, leaf: wanted.validate(leaf), spec.observations, step.observation)
        if not step.first():
            spec.rewards.validate(step.reward)
            spec.discounts.validate(step.discount)
    environment.seed(2)
    assert numbers(play(environment, 40)) != numbers(first)
    environment.seed(1)
    assert numbers(play(environment, 40)) == numbers(first)
    assert not capsys.readouterr().out


@pytest.mark.parametrize(("length", "limit", "discount"), [(3, None, 0), (None, 3, 1), (3, 3, 0), (3, 9, 0)])
def test_a_time_limit_is_not_a_termination(length, limit, discount):
    steps = play(make_environment(toys.Echo(length=length), time_limit=limit), 4)
    assert [step.step_type.name for step in steps] == ["FIRST", "MID", "MID", "LAST", "FIRST"]
    assert [step.discount for step in steps[1:4]] == [1, 1, discount]
    assert [step.observation[0] for step in steps] == [0, 1, 2, 3, 0]
    assert steps[0].observation.dtype == np.float64


@pytest.mark.parametrize(
    ("name", "limit"),
    [("gymnasium:Pendulum-v1", 210), pytest.param("dm_control:pendulum/swingup", 1010, marks=needs_control)],
)
def test_a_longer_limit_replaces_that_of_an_id(name, limit):
    steps = play(make_environment(name, time_limit=limit), limit)
    assert [(index, step.discount) for index, step in enumerate(steps) if step.last()] == [(limit, 1)]


def test_a_wrapped_environment_keeps_its_shorter_limit():
    environment = make_environment(gymnasium.wrappers.TimeLimit(toys.Echo(), 2), time_limit=5)
    last = play(environment, 2)[-1]
    assert (environment.time_limit, last.last(), last.discount) == (2, True, 1)
    assert make_environment(environment).time_limit == 2


def test_actions_count_from_zero_or_are_flat_and_clipped():
    shifted = make_environment(toys.Echo(spaces.Discrete(3, start=-1)))
    assert [play(shifted, 1, action)[1].reward for action in range(3)] == [-1, 0, 1]
    with pytest.raises(InputError, match="no action 3"):
        shifted.step(3)
    grid = make_environment(toys.Echo(spaces.Box(-1, 1, (2, 2), np.float64)))
    assert grid.action_spec() == specs.BoundedArray((4,), np.float32, -1, 1)
    assert play(grid, 1, np.float32([0.5, 7, 0, 0]))[1].reward == 1.5


def test_discrete_observations_are_one_hot_and_nests_are_dicts():
    assert make_environment("gymnasium:FrozenLake-v1").reset().observation.tolist() == [1] + [0] * 15

    class Pairs(toys.Lottery):
        pair = collections.namedtuple("Pair", "left right")

        def observe(self):
            return self.pair(1, [2, 3])

        def observation_spec(self):
            return self.pair(specs.Array((), int), [specs.Array((), int)] * 2)

    assert make_environment(Pairs).reset().observation == {"left": 1, "right": {"0": 2, "1": 3}}


def test_action_noise_has_the_stated_size():
    def rewards(env, noise, action):
        return np.array([step.reward or 0 for step in play(make_environment(env, action_noise=noise), 2000, action)])

    assert np.bincount(rewards(toys.Echo, 0.3, 0).astype(int)) / 2001 == pytest.approx([0.8, 0.1, 0.1], abs=0.025)
    assert rewards(toys.continuous_echo, 0.1, np.zeros(1)).std() == pytest.approx(0.2, rel=0.06)
    assert rewards(toys.Lottery, 1.0, 0).max() < 1  # The illegal action would pay 100.


def test_a_file_names_an_environment(tmp_path):
    (tmp_path / "mine.py").write_text("import gymnasium\ndef make(): return gymnasium.make('Acrobot-v1')")
    assert make_environment(f"{tmp_path}/mine.py:make").action_spec().num_values == 3


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {}, "Write it like gymnasium:CartPole-v1"),
        ("gymnasium:Cartpole-v1", {}, "Did you mean: `CartPole`"),
        ("bsuite:catch", {}, "Did you mean bsuite:catch/"),
        (lambda: 3, {}, "is a builtins.int"),
        (lambda: 1 / 0, {}, "ZeroDivisionError.*test_environments.py"),
        (toys.Echo(spaces.MultiDiscrete([2, 2])), {}, "one choice or one array"),
        (toys.Echo(spaces.Box(-np.inf, np.inf, (1,))), {"action_noise": 0.1}, "no bounds"),
        (toys.Echo, {"action_noise": 1.5}, "from 0 to 1"),
        (toys.Echo, {"time_limit": 0}, "time_limit is 0"),
        ("dm_control:cartpole/swing", {}, "cartpole/swingup" if HAS_CONTROL else r'pip install "acme-ext\[dm_control'),
    ],
)
def test_bad_input_is_explained(env, options, message):
    with pytest.raises(InputError, match=message):
        make_environment(env, **options)
