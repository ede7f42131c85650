"""Each form of policy gets the value of the actions that it stands for."""

import numpy as np
import pandas as pd
import pytest
import skl2onnx
import sonnet as snt
import tensorflow as tf
from sklearn import compose, linear_model, naive_bayes, pipeline, preprocessing, tree

from acme_ext import evaluate, load_dataset, load_policy
from acme_ext.errors import InputError, InputWarning
from acme_ext.networks import create_variables
from tests import logs
from tests.policies.tables import FEATURES, by_zone, comfort, rooms

LOG = rooms()


def value(log, policy, **options):
    return evaluate(log, {"p": policy}, **{"estimator": "wis", "steps": 4} | options)["p"].value


def exact(log, actions):
    """Weighted importance sampling under a uniform logger is the mean reward of the rows that agree."""
    return pytest.approx(log.reward[np.asarray(actions) == log.action].mean())


def with_chances(log):
    return log.assign(action_prob=1 / log.action.nunique())


def classifier():
    columns = compose.make_column_transformer((preprocessing.OneHotEncoder(), ["obs_zone"]), remainder="passthrough")
    return pipeline.make_pipeline(columns, tree.DecisionTreeClassifier()).fit(LOG[FEATURES], by_zone(LOG))


def test_rules_models_and_columns_that_act_alike_are_worth_the_same(tmp_path):
    model, chosen = classifier(), by_zone(LOG)
    (tmp_path / "m.onnx").write_bytes(skl2onnx.to_onnx(model, LOG[FEATURES][:1]).SerializeToString())
    log = with_chances(LOG).assign(plan=chosen, p_idle=0.0, p_heat=1.0 * (chosen == "heat"))
    log["p_cool"] = 1 - log.p_heat
    policies = {
        "rule": by_zone,
        "sorted": lambda table: table.sort_values("obs_temp").obs_zone.map({"west": "heat", "east": "cool"}),
        "named": lambda table: pd.DataFrame(
            {"idle": 0.0, "heat": table.obs_zone == "west", "cool": table.obs_zone == "east"}
        ),
        "model": model,
        "onnx": tmp_path / "m.onnx",
        "column": "column:plan",
        "chances": "column:p_idle,p_heat,p_cool",
        "always": "always:idle",
    }
    report = evaluate(log, policies, policy_input="table", estimator="wis", steps=4)
    assert [each.value for each in report.policies] == [exact(LOG, chosen)] * 7 + [pytest.approx(-1)]


def test_a_rule_sees_text_whole_numbers_and_blanks():
    log = LOG.assign(obs_floor=np.arange(len(LOG)) % 7, obs_wind=LOG.obs_wind.where(LOG.obs_temp > 0))
    seen = []
    value(log, lambda table: seen.append(table) or by_zone(table), policy_input="table")
    pd.testing.assert_frame_equal(seen[0], log[[*FEATURES, "obs_floor"]], check_dtype=False)
    assert seen[0].obs_floor.dtype.kind == "i"


@pytest.mark.parametrize("zipmap", [False, True])
@pytest.mark.parametrize("kind", [tree.DecisionTreeClassifier, linear_model.LogisticRegression, naive_bayes.GaussianNB])
def test_an_exported_classifier_keeps_the_names_of_its_classes(kind, zipmap, tmp_path):
    weight = np.linspace(0, 2.99, 90, dtype=np.float32)[:, None]
    model = kind().fit(weight, np.array(["dose5", "dose10", "dose20"])[weight[:, 0].astype(int)])
    (tmp_path / "m.onnx").write_bytes(skl2onnx.to_onnx(model, weight, options={"zipmap": zipmap}).SerializeToString())
    log = load_dataset(
        {"obs": weight[:, 0], "action": model.predict(weight), "reward": weight[:, 0], "terminated": [1] * 90}
    )
    places = [list(model.classes_).index(label) for label in log.action_labels]
    chances = load_policy(tmp_path / "m.onnx", policy_output="probabilities").for_log(log.schema)
    np.testing.assert_allclose(
        chances.distribution(weight, log.action_spec), model.predict_proba(weight)[:, places], atol=1e-4
    )
    labels = load_policy(tmp_path / "m.onnx", policy_output="actions").recommend(pd.DataFrame({"obs": weight[:, 0]}))
    assert labels.tolist() == model.predict(weight).tolist()


def test_numbers_that_may_be_labels_or_indices_are_asked_about():
    log = with_chances(LOG.assign(action=1 + np.arange(len(LOG)) % 2))
    log["reward"] = 10.0 * log.action
    options = {"action_type": "discrete"}
    with pytest.raises(InputError, match="policy_output=labels.*policy_output=indices"):
        value(log, lambda x: np.ones(len(x), int), **options)
    assert value(log, lambda x: np.ones(len(x), int), policy_output="labels", **options) == pytest.approx(10)
    assert value(log, lambda x: np.ones(len(x), int), policy_output="indices", **options) == pytest.approx(20)
    assert value(log, lambda x: np.full(len(x), 2), **options) == pytest.approx(20)


def test_several_choices_a_step():
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"obs": 0.0, "action_0": rng.integers(3, size=600), "action_1": rng.integers(2, size=600)})
    log = log.assign(reward=log.action_0**2 + 10.0 * log.action_1, terminated=True, action_prob=1 / 6)
    policies = {"always": "always:2,1", "rule": lambda x: np.tile([1, 0], (len(x), 1))}
    report = evaluate(log, policies, action_type="discrete", estimator="wis", steps=4)
    assert [each.value for each in report.policies] == pytest.approx([14, 1])


def test_policies_keep_to_the_legal_actions():
    allowed = np.where(LOG.obs_zone == "west", "cool|heat|idle", "cool|idle")
    log = LOG.assign(legal_actions=allowed, action_prob=np.where(LOG.obs_zone == "west", 1 / 3, 1 / 2))
    log = log[(log.obs_zone == "west") | (log.action != "heat")]
    assert value(log, "uniform") == pytest.approx(log.reward.mean(), rel=1e-5)
    assert np.isfinite(value(log, lambda x, legal_actions: 2 - legal_actions[:, 1]))
    with pytest.raises(InputError, match="not allowed at row"):
        value(log, "always:heat")


@pytest.mark.parametrize(("policy", "message"), [("always:boost", "unknown action 'boost'"), ("column:plan", "plan")])
def test_names_that_the_log_lacks_are_refused(policy, message):
    with pytest.raises(InputError, match=message):
        value(LOG, policy)


def test_actions_in_other_units_are_caught():
    log = LOG.assign(action=2 * np.sin(9 * LOG.obs_wind), reward=LOG.obs_temp)
    with pytest.warns(InputWarning, match="action_range.*from -1 to 1.*from -2 to 2"):
        value(log, lambda x: np.tanh(9 * x[:, :1]), estimator="fqe")


class Alternating(snt.RNNCore):
    def __call__(self, observation, state):
        return state % 2, state + 1

    def initial_state(self, batch_size):
        return tf.zeros([batch_size], tf.int32)


def test_a_recurrent_policy_is_followed_along_each_episode():
    core, log = Alternating(), logs.two_states(episodes=8000, length=3)
    create_variables(core, [tf.TensorSpec([1])])
    truth, in_one = 0.0, 0.0
    for action in (0, 1, 0):
        truth += np.dot([1 - in_one, in_one], logs.REWARD[:, action])
        in_one = np.dot([1 - in_one, in_one], logs.TO_ONE[:, action])
    answer = evaluate(log, {"p": core}, discount=1, horizon=3)["p"]
    assert "memory" in answer.reason and answer.value == pytest.approx(truth, abs=0.1)
    with pytest.raises(InputError, match="recurrent.*--horizon=3"):
        evaluate(log, core)
    with pytest.raises(InputError, match="fqe cannot value.*recurrent"):
        evaluate(log, core, horizon=3, estimator="fqe")


def test_a_random_policy_says_that_it_draws():
    coin = load_policy(lambda table: np.tile([0.2, 0.8], (len(table), 1)), policy_input="table").recommend(LOG)
    assert coin.attrs["draws"] and coin.mean() == pytest.approx(0.8, abs=0.04)
    chosen = load_policy(classifier()).recommend(LOG[::-1])
    assert not chosen.attrs["draws"] and comfort(LOG, chosen.sort_index()).sum() == comfort(LOG, by_zone(LOG)).sum()


def test_a_rule_acts_alike_when_it_is_valued_and_when_it_recommends():
    rng = np.random.default_rng(0)
    grades = pd.Categorical(rng.choice(["lo", "mid", "hi"], len(LOG)), ["lo", "mid", "hi"], ordered=True)
    log = with_chances(LOG).assign(obs_grade=grades, obs_zip=[f"{x:05}" for x in rng.integers(20_000, size=len(LOG))])

    def rule(table):
        table = table.sort_values("obs_temp")
        heats = (table.obs_grade >= "mid") & table.obs_zip.str.startswith("0")
        return pd.DataFrame({"idle": 0.0, "heat": 1.0 * heats, "cool": 1.0 - heats})

    actions = load_policy(rule, policy_input="table").recommend(log.set_axis([7] * len(log)))
    assert (actions == "heat").tolist() == ((grades >= "mid") & (log.obs_zip < "1")).tolist()
    assert value(log, rule, policy_input="table") == exact(log, actions)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ("always:heat", "not allowed"),
        (lambda table: ["cool"], "for 1500 rows"),
        (lambda t: t.obs_temp * np.nan, "blank"),
    ],
)
def test_recommendations_are_checked(policy, message):
    with pytest.raises(InputError, match=message):
        load_policy(policy, policy_input="table").recommend(LOG.assign(legal_actions="cool|idle"))


def test_flags_do_not_stand_for_named_actions():
    with pytest.raises(InputError, match="True or False.*'cool'"):
        value(LOG, lambda table: table.obs_temp > 0, policy_input="table")
