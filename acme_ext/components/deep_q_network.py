"""Dueling double DQN with an LSTM over recent load (Tang and Wong 2022), under the names that its users know."""

from __future__ import annotations

import collections
import copy
import functools
import secrets
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf
from acme import specs, types
from acme.tf.savers import TFSaveable
from numpy.typing import ArrayLike

from acme_ext.agents.progress import Progress
from acme_ext.components.checks import as_numbers, check_flag
from acme_ext.components.history_network import HistoryQNetwork
from acme_ext.components.load_history import LoadHistory
from acme_ext.errors import InputError, check_count, check_range
from acme_ext.learners import DQNLearner
from acme_ext.networks import GreedyPolicy, create_variables
from acme_ext.networks.compiled import compile_flat
from acme_ext.replay import ReplayBuffer

_NUMBERS = ("epsilon", "cost", "memory_counter")
_STORES = ("reward_store", "action_store", "delay_store")


class DeepQNetwork(TFSaveable):
    """An agent that its caller drives: `choose_action`, `update_lstm` after every step, `store_transition`, `learn`.

    A `Checkpointer` saves it whole, and it resumes exactly.

    Attributes:
      epsilon: The chance of acting *greedily*. Each `learn` adds `epsilon_increment`, up to `epsilon_max`.
      cost: The latest loss, half the mean squared TD error. None before the first update.
      memory: The `ReplayBuffer`. Its observations are those of `network`.
      memory_counter: How many transitions have been stored.
      lstm_history: The last `n_lstm_step` load vectors, oldest first.
      store_q_value: The `observation` and `q_value` `[1, A]` of the last `memory_size` greedy choices.
      reward_store: A row of `n_time` numbers for each episode, as are `action_store` and `delay_store`.
      network: The `HistoryQNetwork`.
      policy: Its greedy policy, for a `Snapshotter`.
      learner: The `DQNLearner`.
    """

    def __init__(
        self,
        n_actions: int,
        n_features: int,
        n_lstm_features: int,
        n_time: int,
        learning_rate: float = 0.01,
        reward_decay: float = 0.9,
        e_greedy: float = 0.99,
        replace_target_iter: int = 200,
        memory_size: int = 500,
        batch_size: int = 32,
        e_greedy_increment: float | None = 0.00025,
        n_lstm_step: int = 10,
        dueling: bool = True,
        double_q: bool = True,
        N_L1: int = 20,
        N_lstm: int = 20,
        *,
        seed: int | None = None,
        jit_compile: bool = False,
    ) -> None:
        """Builds the agent. It writes no files.

        Args:
          n_actions: The number of actions.
          n_features: The length of an observation.
          n_lstm_features: The length of a load vector.
          n_time: The number of steps in an episode.
          learning_rate: RMSProp's.
          reward_decay: The discount.
          e_greedy: The final chance of acting greedily.
          replace_target_iter: The number of updates from one copy to the target network to the next.
          memory_size: How many transitions to keep.
          batch_size: How many an update draws.
          e_greedy_increment: What an update adds to `epsilon`, from 0. With None it starts at `e_greedy`.
          n_lstm_step: How many load vectors the LSTM reads.
          dueling: Whether the head is a value plus advantages.
          double_q: Whether the online network, rather than the target, chooses the next action.
          N_L1: The width of both hidden layers.
          N_lstm: The width of the LSTM.
          seed: Decides the first weights and every draw. By default each agent has a fresh one.
          jit_compile: Whether to compile the update with XLA, which pays over some thousands of updates.
        """
        self._n_actions, self._n_time = check_count("n_actions", n_actions), check_count("n_time", n_time)
        self._features = (check_count("n_features", n_features),)
        self._window = (check_count("n_lstm_step", n_lstm_step), check_count("n_lstm_features", n_lstm_features))
        self._lr = check_range("learning_rate", learning_rate, 0)
        self._gamma = check_range("reward_decay", reward_decay, 0, 1)
        self.epsilon_max = check_range("e_greedy", e_greedy, 0, 1)
        self.epsilon_increment = e_greedy_increment and check_range("e_greedy_increment", e_greedy_increment, 0)
        self.epsilon = e_greedy if e_greedy_increment is None else 0.0
        self.cost: float | None = None
        self.memory_counter = 0
        self.reward_store: list[np.ndarray] = []
        self.action_store: list[np.ndarray] = []
        self.delay_store: list[np.ndarray] = []
        self.store_q_value: collections.deque[dict[str, np.ndarray]] = collections.deque(
            maxlen=check_count("memory_size", memory_size)
        )
        self._history = LoadHistory(*self._window, n_time)
        seed = secrets.randbits(63) if seed is None else check_count("seed", seed, low=0)
        weights_seed, self._rng = np.random.default_rng(seed).spawn(2)

        inputs = _inputs(specs.Array(self._features, np.float32), specs.Array(self._window, np.float32))
        scalar = specs.Array((), np.float32)
        spec = specs.EnvironmentSpec(inputs, specs.DiscreteArray(n_actions), scalar, scalar)
        self.memory = ReplayBuffer(spec, capacity=memory_size, seed=seed)
        sizes = check_count("N_L1", N_L1), check_count("N_lstm", N_lstm)
        self.network = HistoryQNetwork(n_actions, *sizes, dueling=check_flag("dueling", dueling), seed=weights_seed)
        self.policy = GreedyPolicy(self.network)
        create_variables(self.policy, [inputs])
        optimizer = snt.optimizers.RMSProp(learning_rate)
        self.learner = DQNLearner(
            self.network,
            copy.deepcopy(self.network),
            discount=reward_decay,
            importance_sampling_exponent=0.0,
            learning_rate=None,
            target_update_period=check_count("replace_target_iter", replace_target_iter),
            dataset=self.memory.dataset(batch_size),
            huber_loss_parameter=None,
            checkpoint=False,
            double_q=check_flag("double_q", double_q),
            optimizer=optimizer,
            jit_compile=jit_compile,
        )
        for mean_square in optimizer.ms:  # From Sonnet's 0, the first steps would be three times the learning rate.
            mean_square.assign(tf.ones_like(mean_square))

    @property
    def lr(self) -> float:
        return self._lr

    @property
    def gamma(self) -> float:
        return self._gamma

    @property
    def learn_step_counter(self) -> int:
        return self.learner.num_steps

    @property
    def lstm_history(self) -> collections.deque[np.ndarray]:
        return self._history.recent

    @property
    def state(self) -> dict[str, Any]:
        """Everything that a checkpoint must hold."""
        progress = Progress(self._save, self._restore)
        return {"learner": self.learner, "memory": self.memory, "history": self._history, "progress": progress}

    def update_lstm(self, lstm_s: ArrayLike) -> None:
        """Adds the newest load vector to the history."""
        self._history.append(as_numbers("lstm_s", lstm_s, self._window[1:]))

    def choose_action(self, observation: ArrayLike, *, explore: bool = True) -> Any:
        """Returns an action for one observation, or an array of them for a batch that shares the history.

        Args:
          observation: `[n_features]` or `[B, n_features]`.
          explore: If false, it acts greedily and leaves the agent as it was, for evaluation.
        """
        given = as_numbers("observation", observation, self._features, (-1, *self._features))
        rows = np.atleast_2d(given)
        window = self._history.window()
        actions = self._rng.integers(self._n_actions, size=len(rows)) if explore else np.zeros(len(rows), int)
        exploits = self._rng.random(len(rows)) < self.epsilon if explore else np.ones(len(rows), bool)
        if exploits.any():
            values = self._q_values([rows[exploits], np.repeat(window[None], exploits.sum(), axis=0)])
            actions[exploits] = values.argmax(axis=1)
            if explore:
                pairs = zip(rows[exploits, None], values[:, None], strict=True)
                self.store_q_value.extend({"observation": row, "q_value": value} for row, value in pairs)
        if explore:
            for row, action in zip(rows, actions.tolist(), strict=True):
                self._history.remember(row, action, window)
        return actions if given.ndim == 2 else int(actions[0])

    def store_transition(
        self,
        s: ArrayLike,
        lstm_s: ArrayLike,
        a: float,
        r: float,
        s_: ArrayLike,
        lstm_s_: ArrayLike,
        *,
        terminated: bool = False,
    ) -> None:
        """Stores a transition, at any time after its action and in any order.

        Args:
          s: The observation.
          lstm_s: Its load vector, which stands for the window that `choose_action(s)` saw. Or a whole window.
          a: The action.
          r: The reward.
          s_: The next observation.
          lstm_s_: The load vector one step later, or the whole window of `s_`.
          terminated: Whether the episode ended for good, so that `s_` has no value.
        """
        s = as_numbers("s", s, self._features)
        s_ = as_numbers("s_", s_, self._features)
        load = as_numbers("lstm_s", lstm_s, self._window[1:], self._window)
        next_load = as_numbers("lstm_s_", lstm_s_, self._window[1:], self._window)
        action, reward = float(as_numbers("a", a, ())), as_numbers("r", r, ())
        if not (action.is_integer() and 0 <= action < self._n_actions):
            raise InputError(f"a is {a!r}. Give a whole number from 0 to {self._n_actions - 1}.")
        window, next_window = self._history.windows(s, int(action), load, next_load)
        now, following = _inputs(s, window), _inputs(s_, next_window)
        self.memory.add(types.Transition(now, int(action), reward, not terminated, following))
        self.memory_counter += 1

    def learn(self) -> None:
        """Makes one update and raises `epsilon`. Before the first transition is stored, it does nothing."""
        if len(self.memory):
            self.learner.step()
            self.cost = self.learner.metrics["loss"]
            self.epsilon = min(self.epsilon + (self.epsilon_increment or 0.0), self.epsilon_max)

    def do_store_reward(self, episode: int, time: int, value: float) -> None:
        self._record(self.reward_store, episode, time, value, blank=0.0)

    def do_store_action(self, episode: int, time: int, value: float) -> None:
        self._record(self.action_store, episode, time, value, blank=-1.0)

    def do_store_delay(self, episode: int, time: int, value: float) -> None:
        self._record(self.delay_store, episode, time, value, blank=0.0)

    def _record(self, store: list[np.ndarray], episode: int, time: int, value: float, blank: float) -> None:
        if check_count("time", time, low=0) >= self._n_time:
            raise InputError(f"time is {time}, but an episode has {self._n_time} steps. Raise n_time.")
        number = as_numbers("value", value, (), dtype=np.float64)
        store.extend(np.full(self._n_time, blank) for _ in range(len(store), check_count("episode", episode, 0) + 1))
        store[episode][time] = number

    @functools.cached_property
    def _q_values(self) -> Callable[[Sequence[Any]], np.ndarray]:
        batches = [tf.TensorSpec((None, *shape)) for shape in (self._features, self._window)]
        return compile_flat(lambda *parts: self.network(_inputs(*parts)), batches)

    def _save(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in _NUMBERS}
        state |= {name: np.array(getattr(self, name)) for name in _STORES}
        state |= {key: np.array([entry[key] for entry in self.store_q_value]) for key in ("observation", "q_value")}
        return state | {"random": self._rng.bit_generator.state}

    def _restore(self, state: Mapping[str, Any]) -> None:
        for name in _NUMBERS + _STORES:
            setattr(self, name, list(state[name]) if name in _STORES else state[name])
        pairs = zip(state["observation"], state["q_value"], strict=True)
        self.store_q_value.clear()
        self.store_q_value.extend({"observation": row, "q_value": value} for row, value in pairs)
        self._rng.bit_generator.state = state["random"]


def _inputs(observation: Any, history: Any) -> dict[str, Any]:
    return {"observation": observation, "history": history}
