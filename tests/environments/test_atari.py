import importlib.util
import sys

import gymnasium
import numpy as np
import pytest

from acme_ext.environments import make_environment
from acme_ext.environments.atari import Preprocessing
from acme_ext.errors import InputError

needs_atari = pytest.mark.skipif(not importlib.util.find_spec("ale_py"), reason="needs the atari extra")


class Flicker(gymnasium.Env):
    """Shows the frame's number: at the top if it is odd, and otherwise at the bottom. A frame pays the action."""

    observation_space = gymnasium.spaces.Box(0, 255, (210, 160), np.uint8)
    action_space = gymnasium.spaces.Discrete(4)
    end = 255

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.actions = []
        return np.zeros((210, 160), np.uint8), {}

    def step(self, action):
        self.actions.append(action)
        screen, frame = np.zeros((2, 105, 160), np.uint8), len(self.actions)
        screen[1 - frame % 2] = frame
        return screen.reshape(210, 160), action, frame == self.end, False, {}


def test_a_game_starts_with_1_to_30_no_ops():
    game, counts = Preprocessing(Flicker()), set()
    game.reset(seed=0)
    for _ in range(300):
        game.reset()
        assert not any(game.env.actions)
        counts.add(len(game.env.actions))
    assert counts == set(range(1, 31))


def test_a_step_is_four_frames_and_shows_the_last_two_even_at_the_end():
    game = Preprocessing(Flicker())
    game.reset(seed=0)
    start = len(game.env.actions)
    game.env.end = start + 5
    for last, reward, is_over in [(start + 4, 12, False), (start + 5, 3, True)]:
        frame, *outcome = game.step(3)
        assert (frame.shape, frame.dtype, *outcome[:2]) == ((84, 84), np.uint8, reward, is_over)
        assert {frame[0, 0], frame[-1, -1]} == {last - 1, last}


def test_without_the_extra_a_game_gives_the_install_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(InputError, match=r'pip install "acme-ext\[atari\]"'):
        make_environment("gymnasium:ALE/Pong-v5")


@needs_atari
def test_a_real_game_stacks_its_frames_keeps_its_score_and_repeats_from_a_seed(capfd):
    with make_environment("gymnasium:ALE/SpaceInvaders-v5", time_limit=150) as game:
        episodes = []
        for _ in range(2):
            game.seed(1)
            episodes.append([game.reset(), *(game.step(1) for _ in range(150))])
        assert 600 < game.raw.unwrapped.ale.getEpisodeFrameNumber() <= 630
    stacks, again = (np.array([step.observation for step in episode]) for episode in episodes)
    assert (stacks.shape, stacks.dtype, game.time_limit, game.seedable) == ((151, 4, 84, 84), np.uint8, 150, True)
    np.testing.assert_array_equal(stacks, again)
    np.testing.assert_array_equal(stacks[1:, :3], stacks[:-1, 1:])
    assert max(step.reward for step in episodes[0][1:]) >= 5
    assert (episodes[0][-1].last(), episodes[0][-1].discount) == (True, 1)
    assert "Arcade Learning" not in "".join(capfd.readouterr())


@needs_atari
def test_a_misspelt_game_is_refused():
    with pytest.raises(InputError, match="Did you mean.*Pong"):
        make_environment("gymnasium:ALE/Pongg-v5")
