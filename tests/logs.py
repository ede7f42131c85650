"""Small logs whose values are known exactly."""

import numpy as np

from acme_ext import Dataset


def corridor(episodes=40):
    """Five steps of reward 1, and then the end."""
    clock = np.tile(np.arange(5.0), episodes)[:, None]
    return Dataset(
        observations=clock,
        actions=np.random.default_rng(0).integers(2, size=len(clock)),
        rewards=np.ones(len(clock)),
        next_observations=clock + 1,
        episode_lengths=[5] * episodes,
        terminated=[True] * episodes,
        num_actions=2,
    )


def treadmill(episodes=40):
    """One state that repeats with reward 1, cut by a time limit after five steps."""
    state = np.zeros((5 * episodes, 1))
    return Dataset(
        observations=state,
        actions=np.random.default_rng(0).integers(2, size=len(state)),
        rewards=np.ones(len(state)),
        next_observations=state,
        episode_lengths=[5] * episodes,
        terminated=[False] * episodes,
        num_actions=2,
    )


def both_ends(episodes=100):
    """Half of the episodes stay in state 0 with reward 1, and are cut. The rest get 2 in state 1, and terminate."""
    state = np.tile([0.0, 0, 1], episodes)[:, None]
    return Dataset(
        observations=state,
        actions=np.resize([0, 0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 1], len(state)),
        rewards=1 + state[:, 0],
        next_observations=state,
        episode_lengths=[2, 1] * episodes,
        terminated=[False, True] * episodes,
        action_probs=np.full(len(state), 0.5),
        num_actions=2,
    )


def drift(episodes=600, length=4):
    """x' = x/2 + a with reward x + 2. Returns a log, a policy that draws a ~ N(0.15, 0.4²), and its value at γ = ½."""
    rng = np.random.default_rng(0)
    actions, states = rng.normal(0, 0.5, (length, episodes)), [np.linspace(-1, 1, episodes)]
    for action in actions:
        states.append(states[-1] / 2 + action)
    now, following, actions = (np.transpose(part).reshape(-1, 1) for part in (states[:-1], states[1:], actions))
    log = Dataset(
        observations=now,
        actions=actions,
        rewards=now[:, 0] + 2,
        next_observations=following,
        episode_lengths=[length] * episodes,
        terminated=[False] * episodes,
    )
    return log, lambda x, rng: rng.normal(0.15, 0.4, x.shape), sum(0.5**t * (2.3 - 0.3 * 0.5**t) for t in range(60))


def saddle(episodes=2000, length=4):
    """Returns a log, a policy, and its value at discount 0.5. Of six features, only the product of two matters."""
    rng = np.random.default_rng(0)
    states, actions = rng.normal(size=(episodes, length + 1, 6)), rng.integers(2, size=episodes * length)
    now = states[:, :-1].reshape(-1, 6)
    log = Dataset(
        observations=now,
        actions=actions,
        rewards=rng.normal(actions * now[:, 0] * now[:, 1], 0.1),
        next_observations=states[:, 1:].reshape(-1, 6),
        episode_lengths=[length] * episodes,
        terminated=[False] * episodes,
        num_actions=2,
    )
    return log, lambda x: (x[:, 0] * x[:, 1] > 0).astype(int), 2 / np.pi  # The mean of max(0, x·y) is 1/π.


def lottery(episodes=2000):
    """One step, which pays 100 in exactly one episode of ten, whichever the action."""
    index = np.arange(episodes)
    return Dataset(
        observations=np.zeros((episodes, 1)),
        actions=index // 10 % 2,
        rewards=100.0 * (index % 10 == 0),
        next_observations=np.zeros((episodes, 1)),
        episode_lengths=[1] * episodes,
        terminated=[True] * episodes,
        num_actions=2,
    )


# Two states and two actions: the chance of being in state 1 next, and the reward, by [state, action].
TO_ONE = np.array([[0.2, 0.9], [0.7, 0.1]])
REWARD = np.array([[1.0, 0.0], [3.0, 2.0]])


def two_states(episodes=400, length=50, seed=0):
    """A uniform logger that starts in state 0."""
    rng = np.random.default_rng(seed)
    actions, states = rng.integers(2, size=(length, episodes)), [np.zeros(episodes, int)]
    for action in actions:
        states.append((rng.random(episodes) < TO_ONE[states[-1], action]).astype(int))
    now, following, actions = (np.transpose(part).ravel() for part in (states[:-1], states[1:], actions))
    return Dataset(
        observations=now[:, None].astype(float),
        actions=actions,
        rewards=REWARD[now, actions],
        next_observations=following[:, None].astype(float),
        episode_lengths=[length] * episodes,
        terminated=[False] * episodes,
        action_probs=np.full(len(now), 0.5),
        num_actions=2,
    )


def by_state(chances):
    """The policy with these probabilities `[state, action]`."""
    return lambda observations: np.array(chances, float)[observations[:, 0].astype(int)]


def two_state_value(chances, discount, horizon=5000):
    """Dynamic programming."""
    values = np.zeros(2)
    for _ in range(horizon):
        values = np.sum(chances * (REWARD + discount * (values[0] + TO_ONE * (values[1] - values[0]))), axis=1)
    return values[0]


def write_csv(log, path):
    ends = np.isin(np.arange(log.num_transitions), log.last_rows)
    columns = {
        "episode": log.episode_indices,
        "obs": log.observations[:, 0],
        "action": log.actions,
        "reward": log.rewards,
        "terminated": log.discounts == 0,
        "truncated": ends & (log.discounts > 0),
        "next_obs": log.next_observations[:, 0],
    }
    np.savetxt(path, np.column_stack(list(columns.values())), "%g", ",", header=",".join(columns), comments="")
    return path
