"""The chance of the action taken, and the chance of treatment."""

import numpy as np
import pandas as pd
import pytest

from acme_ext import load_dataset
from acme_ext.data import stream_dataset
from acme_ext.data.storage import stream
from acme_ext.errors import InputError, InputWarning

LOGGERS = {
    "spread": lambda x: 0.1 + 0.8 * x,
    "often": lambda x: 0.6 + 0.3 * x,
    "seldom": lambda x: 0.02 + 0.1 * x,
    "constant": lambda x: 0.8 + 0 * x,
    "greedy": lambda x: np.where(x > 0.5, 0.9, 0.1),
}


def offers(logger="spread", rows=1000, labels=(0, 1)):
    """Returns a log whose `propensity` is the chance of treatment, and the chance of each action taken."""
    rng = np.random.default_rng(0)
    x = rng.random(rows)
    chances = LOGGERS[logger](x)
    treated = rng.random(rows) < chances
    table = {"obs": x, "action": np.array(labels)[treated * 1], "reward": 1, "terminated": 1, "propensity": chances}
    return pd.DataFrame(table), np.where(treated, chances, 1 - chances)


@pytest.mark.parametrize("logger", LOGGERS)
@pytest.mark.parametrize("labels", [(0, 1), ("control", "treated"), ("untreated", "treated"), ("post", "call")])
def test_the_data_tell_the_reading(write, logger, labels):
    table, taken = offers(logger, labels=labels)
    converted = load_dataset(write(table))
    np.testing.assert_allclose(converted.action_probs, taken)
    assert f"chance of the action {labels[1]!r}" in " ".join(converted.reading.notes)
    np.testing.assert_allclose(load_dataset(write(table.assign(propensity=taken))).action_probs, taken)


def test_what_the_user_gave_and_a_half_stay(write):
    table, _ = offers()
    np.testing.assert_allclose(
        load_dataset(write(table), columns={"action_prob": "propensity"}).action_probs, table.propensity
    )
    assert set(load_dataset(write(table.assign(propensity=0.5))).action_probs) == {0.5}


def test_a_small_log_is_asked_about(write):
    table, taken = offers(rows=6)
    with pytest.raises(InputError, match=r"--columns=action_prob=propensity .* --columns=treatment_prob=propensity"):
        load_dataset(write(table))
    np.testing.assert_allclose(load_dataset(write(table), columns={"treatment_prob": "propensity"}).action_probs, taken)


def test_names_say_which_action_is_the_treatment_where_the_data_cannot(write):
    table = offers(rows=4)[0].assign(action=["treated", "untreated"] * 2, propensity=0.55)
    log = load_dataset(write(table), columns={"treatment_prob": "propensity"})
    np.testing.assert_allclose(log.action_probs, np.where(table.action == "treated", 0.55, 0.45))
    with pytest.raises(InputError, match="does not show which"):
        load_dataset(
            write(table.replace({"treated": "red", "untreated": "blue"})), columns={"treatment_prob": "propensity"}
        )


def test_the_data_overrule_the_usual_treatment_with_a_warning(write):
    table, taken = offers(labels=(1, 0))
    with pytest.warns(InputWarning, match="chance of the action 0"):
        np.testing.assert_allclose(load_dataset(write(table)).action_probs, taken)


def test_a_chance_of_treatment_is_checked(write):
    table, _ = offers()
    given = {"treatment_prob": "propensity"}
    with pytest.raises(InputError, match="needs two actions, but the log has 3"):
        load_dataset(write(table), columns=given, num_actions=3)
    with pytest.raises(InputError, match="both treatment_prob and action_prob"):
        load_dataset(write(table), columns=given | {"action_prob": "propensity"})
    table.loc[1, "propensity"] = 1.5
    with pytest.raises(InputError, match=r"impossible probability 1\.5 in row 3"):
        load_dataset(write(table), columns=given)


def test_the_proposal_follows_the_data(write):
    table, taken = offers()
    table = table.rename(columns={"action": "offer", "propensity": "p_offer"})
    for log, words in (
        (table, "--columns=treatment_prob=p_offer --"),
        (table.assign(p_offer=taken), "--columns=action_prob=p_offer --"),
        (table[:6], "does not show which"),
    ):
        with pytest.raises(InputError, match=words):
            load_dataset(write(log))


def test_parts_too_small_to_tell_are_read_alike(tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "PART_BYTES", 100)
    table, taken = offers(rows=200)
    for start in range(0, len(table), 5):
        table[start : start + 5].to_csv(tmp_path / f"part{start}.csv", index=False)
    parts = list(stream_dataset(tmp_path).parts())
    assert len(parts) > 10
    np.testing.assert_allclose(np.concatenate([part.action_probs for part in parts]), taken)
