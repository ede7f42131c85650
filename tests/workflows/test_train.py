import csv
import json
import shutil

import numpy as np
import pytest
import tensorflow as tf

import acme_ext
from acme_ext.agents.actor import ExploringActor
from acme_ext.cli.main import main
from acme_ext.errors import InputError, InputWarning
from acme_ext.saving import guarded
from tests import logs
from tests.agents.worlds import Dial, Doors

SMALL = {"hidden_sizes": (16,), "batch_size": 32, "learning_rate": 0.01, "discount": 0.5}
ONLINE = SMALL | {"min_observations": 100, "n_step": 1}


def curve(folder):
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    return [{k: v for k, v in row.items() if "second" not in k and "walltime" not in k} for row in rows]


def test_dqn_learns_from_nested_observations_and_never_tries_an_illegal_action(tmp_path):
    policy = acme_ext.train(
        "dqn", env=Doors, steps=700, priority_exponent=0.6, out=tmp_path, tensorboard=True, **ONLINE
    )
    assert policy.evaluation.mean_return == acme_ext.rollout(Doors, tmp_path, episodes=5).mean_return == 3
    assert curve(tmp_path)[-1]["steps"] == "700"
    assert (tmp_path / "learning_curve.png").read_bytes().startswith(b"\x89PNG")
    (events,) = tmp_path.glob("events.*")
    assert b"episode_return" in events.read_bytes()


@pytest.mark.slow
def test_ddpg_finds_the_best_action_and_an_interrupted_run_ends_the_same(tmp_path, monkeypatch, capsys):
    def run(name, **options):
        return acme_ext.train("ddpg", env=Dial, steps=600, noise="parameter", out=tmp_path / name, **ONLINE | options)

    x = np.array([[-0.6], [0.0], [0.6]])
    whole = run("whole")(x)
    np.testing.assert_allclose(whole, 20 + 5 * x, atol=1)

    observe = ExploringActor.observe

    def observe_until_interrupted(actor, *args, **kwargs):
        if actor.steps == 250:
            raise KeyboardInterrupt
        observe(actor, *args, **kwargs)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(ExploringActor, "observe", observe_until_interrupted)
        patch.setattr(guarded, "_SHARE_OF_TIME", np.inf)  # It keeps the state after every episode, however slow.
        run("broken")
    np.testing.assert_array_equal(run("broken")(x), whole)
    assert "Resuming from step 248." in capsys.readouterr().err
    assert curve(tmp_path / "broken") == curve(tmp_path / "whole")


def test_cql_finds_the_best_policy_in_a_uniform_log_whatever_its_units(tmp_path):
    log = logs.two_states(episodes=40)
    log = acme_ext.Dataset(**vars(log) | {"rewards": 1e4 * log.rewards})
    acme_ext.train(
        "cql", log, steps=1000, held_out=0, out=tmp_path, **SMALL | {"discount": 0.9, "target_update_rate": 0.2}
    )
    snapshot = tf.saved_model.load(str(tmp_path / "snapshots" / "policy"))
    assert snapshot([[0.0], [1.0]]).numpy().tolist() == [1, 0]
    assert snapshot.q_values([[0.0]]).numpy()[0, 1] == pytest.approx(
        1e4 * logs.two_state_value([[0, 1], [1, 0]], 0.9), rel=0.25
    )


@pytest.mark.slow
def test_td3_bc_beats_the_logger_and_bc_copies_it(tmp_path):
    def timid(x):
        return 20 + x

    log, x = tmp_path / "log.parquet", np.array([[-0.8], [0.8]])
    logged = acme_ext.rollout(Dial, timid, episodes=400, exploration=0.3, save=log)
    improved = acme_ext.train("td3_bc", log, steps=750, held_out=0, **SMALL)
    assert acme_ext.rollout(Dial, improved).mean_return > max(
        logged.mean_return, acme_ext.rollout(Dial, timid).mean_return
    )
    np.testing.assert_allclose(acme_ext.train("bc", log, steps=500, held_out=0, **SMALL)(x), timid(x), atol=0.5)


@pytest.mark.slow
def test_the_command_warns_of_plain_dqn_on_a_log_and_judges_it(tmp_path, capsys):
    log = logs.write_csv(logs.two_states(episodes=200), tmp_path / "log.csv")
    call = [
        "train",
        "--algorithm=dqn",
        f"--data={log}",
        "--discount=0.9",
        "--hidden_sizes=16",
        f"--out={tmp_path / 'run'}",
    ]
    assert main([*call, "--steps=1500", "--learning_rate=0.01"]) == 0
    printed = capsys.readouterr()
    assert "overrates actions" in printed.err
    trained, logged = json.loads((tmp_path / "run" / "results.json").read_text())["policies"]
    assert trained["value"] == pytest.approx(logs.two_state_value([[0, 1], [1, 0]], 0.9), rel=0.05)
    assert logged["value"] == pytest.approx(logs.two_state_value(0.5, 0.9), rel=0.05)
    assert printed.out.index("trained") < printed.out.index("logged")
    assert main([*call, "--steps=2000"]) == 2
    assert "learning_rate was 0.01" in capsys.readouterr().err


@pytest.mark.slow
def test_a_folder_carries_on_but_never_goes_back(tmp_path, capsys):
    def run(steps):
        return acme_ext.train("bc", logs.corridor(), steps=steps, held_out=0, out=tmp_path, **SMALL)

    run(2), run(3)
    assert "Resuming from step 2" in capsys.readouterr().err
    with pytest.raises(InputError, match="--steps=3 or more"):
        run(2)
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(InputError, match="holds a policy"):
        run(4)


@pytest.mark.slow
def test_an_environment_instance_stays_open_and_another_is_refused(tmp_path):
    env, options = Dial(), {"steps": 3, "min_observations": 2, "hidden_sizes": [2], "out": tmp_path}
    env.close = lambda: pytest.fail("closed")
    acme_ext.train("ddpg", env=env, **options)
    with pytest.raises(InputError, match="env was"):
        acme_ext.train("ddpg", env=lambda: Dial(), **options)


def test_a_log_too_small_to_split_is_trained_on_whole():
    with pytest.warns(InputWarning, match="only 3 episodes"):
        assert acme_ext.train("bc", logs.corridor(3), steps=1, **SMALL).evaluation is None


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("ppo", {"env": Dial}, "Choose one of dqn"),
        ("dqn", {}, "either --data"),
        ("dqn", {"env": Dial}, "needs discrete actions.*ddpg"),
        ("cql", {"env": Doors}, "learns from a log"),
        ("td3_bc", {"data": logs.corridor()}, "needs continuous actions.*cql"),
        ("cql", {"data": logs.corridor(), "n_step": 3}, "n_step has no effect"),
        ("cql", {"data": logs.corridor(), "replay": "reverb"}, "replay has no effect"),
        ("dqn", {"env": Doors, "gamma": 0.9}, "discount"),
        ("dqn", {"env": Doors, "steps": 500}, "would train nothing"),
        ("dqn", {"data": "gymnasium:CartPole-v1"}, "Give it as --env"),
        ("cql", {"data": logs.corridor(), "actors": 2}, "actors has no effect on a log"),
        ("dqn", {"env": Doors, "actors": 0}, "actors is 0"),
        ("dqn", {"env": Doors, "ray_address": "localhost:1"}, "ray_address has no effect without --actors"),
        ("pg", {"env": Doors, "actors": 2}, "Leave --actors out, or choose dqn or ddpg"),
        ("dqn", {"env": Doors(), "actors": 2}, "an environment of its own"),
        ("dqn", {"env": Doors, "steps": 0}, "steps is 0"),
    ],
)
def test_bad_options_are_named(algorithm, options, message):
    with pytest.raises(InputError, match=message):
        acme_ext.train(algorithm, **options)
