"""Other libraries' models, whose columns and classes have to be matched with a log's."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import LabelEncoder, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import acme_ext
from acme_ext.cli.main import main
from acme_ext.errors import InputError

RNG = np.random.default_rng(0)
TABLE = pd.DataFrame({"age band": RNG.random(900), "2nd weight": RNG.random(900), "ward": RNG.choice(["x", "y"], 900)})
NUMBERS = ["2nd weight", "age band"]
LEVEL = (3 * TABLE["2nd weight"]).astype(int).to_numpy()
DOSES = np.array(["dose5", "dose10", "dose20"])


def log_of(needed):
    """One decision a row, which earns 1 if it is the needed one."""
    taken = np.random.default_rng(1).permutation(needed)
    return TABLE.assign(action=taken, reward=1.0 * (taken == needed), terminated=1)


def agreement(model, needed, features=tuple(TABLE), **options):
    """Returns how often the policy takes the needed action in the log's rows."""
    log = acme_ext.load_dataset(log_of(needed), columns={"observation": list(features)})
    policy = acme_ext.load_policy(model, **options).for_log(log.schema)
    chances = policy.distribution(log.observations, log.action_spec)
    return np.mean(np.array(log.action_labels or range(log.num_actions))[chances.argmax(axis=1)] == needed)


def test_class_numbers_are_never_matched_with_names_by_guess(tmp_path):
    encoder = LabelEncoder().fit(DOSES)
    model = DecisionTreeClassifier().fit(TABLE[NUMBERS], encoder.transform(DOSES[LEVEL]))
    with pytest.raises(InputError, match="has the classes 0, 1, 2.*--policy_actions"):
        agreement(model, DOSES[LEVEL])
    assert agreement(model, DOSES[LEVEL], policy_actions=encoder.classes_) == 1
    named = acme_ext.load_policy(model, policy_actions=encoder.classes_)
    assert named.recommend(TABLE).tolist() == DOSES[LEVEL].tolist()


def test_classes_that_count_from_0_and_actions_that_count_from_1():
    model = DecisionTreeClassifier().fit(TABLE[NUMBERS], LEVEL)
    log = log_of(LEVEL + 1)
    reading = {"columns": {"observation": NUMBERS}, "action_type": "discrete"}
    with pytest.raises(InputError, match="--policy_actions"):
        acme_ext.evaluate(log, model, **reading)
    assert acme_ext.evaluate(log, {"p": model}, policy_actions=["1", "2", "3"], **reading)["p"].value > 0.95


def test_names_for_classes_leave_a_policy_with_its_own_names_alone():
    backwards = DOSES[::-1]
    assert (
        agreement(DecisionTreeClassifier().fit(TABLE[NUMBERS], DOSES[LEVEL]), DOSES[LEVEL], policy_actions=backwards)
        == 1
    )
    for rule in (
        lambda table: DOSES[(3 * table["2nd weight"]).astype(int)],
        lambda table: 2 - 3 * table["2nd weight"] // 1,
    ):
        assert agreement(rule, DOSES[LEVEL], policy_actions=backwards, policy_input="table") == 1


@pytest.mark.parametrize("given", ["dose5,dose10", ["dose5", "dose5", "dose10"], ["dose5", "dose10"]])
def test_names_that_do_not_fit_the_classes(given):
    with pytest.raises(InputError, match="policy_actions"):
        acme_ext.load_policy(DecisionTreeClassifier().fit(TABLE[NUMBERS], LEVEL), policy_actions=given)


def test_names_and_indices_are_not_both_taken():
    model = DecisionTreeClassifier().fit(TABLE[NUMBERS], LEVEL)
    with pytest.raises(InputError, match="Leave out policy_output"):
        acme_ext.load_policy(model, policy_actions=DOSES[::-1], policy_output="indices")


def test_the_flag_reaches_the_run_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    log_of(DOSES[LEVEL]).to_csv("log.csv", index=False)
    (tmp_path / "mine.py").write_text("def level(x): return (3 * x[:, 0]).astype(int)")
    flags = ["--data=log.csv", "--columns=observation=2nd weight", "--policy=mine.py:level", "--out=run", "--json"]
    assert not main(["evaluate", *flags, "--policy_actions=dose5,dose10,dose20"])
    assert json.loads((tmp_path / "run/config.json").read_text())["policy_actions"] == DOSES.tolist()
    assert "--policy_actions=dose5,dose10,dose20" in (tmp_path / "run/report.html").read_text("utf-8")
    assert json.loads(capsys.readouterr().out)["policies"][0]["value"] > 0.95


def boosted(library, features, labels):
    if library == "lightgbm":
        model = lightgbm.LGBMClassifier(n_estimators=10, verbose=-1, n_jobs=1).fit(features, labels)
        return model, model.booster_
    xgboost = pytest.importorskip("xgboost")
    model = xgboost.XGBClassifier(n_estimators=10, enable_categorical=True, n_jobs=1).fit(features, labels)
    return model, model.get_booster()


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
@pytest.mark.parametrize("classes", [2, 3])
def test_boosters_find_their_columns_and_categories_by_name(library, classes):
    needed = (LEVEL + (TABLE.ward == "y").to_numpy()) % classes
    features = TABLE[["ward", *NUMBERS]].astype({"ward": pd.CategoricalDtype(["y", "x"])})
    model, booster = boosted(library, features, needed)
    assert agreement(model, needed) > 0.98
    assert agreement(booster, needed) > 0.98
    assert agreement(booster, needed, policy_output="probabilities") > 0.98
    with pytest.raises(InputError, match="--policy_actions"):
        agreement(booster, DOSES[needed])
    with pytest.raises(InputError, match="needs 'ward'"):
        agreement(booster, needed, features=NUMBERS)


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_a_booster_that_was_fitted_to_an_array_goes_by_position(library):
    _, booster = boosted(library, TABLE[NUMBERS].to_numpy(), LEVEL)
    with pytest.warns(acme_ext.errors.InputWarning, match="matched_by_position"):
        assert acme_ext.evaluate(log_of(LEVEL), {"p": booster}, columns={"observation": NUMBERS})["p"].value > 0.95


@pytest.mark.parametrize("model", [RandomForestClassifier(10), MultiOutputClassifier(DecisionTreeClassifier())])
@pytest.mark.parametrize("output", [None, "probabilities"])
def test_a_classifier_with_an_output_for_each_part_of_the_action(model, output):
    needed = pd.DataFrame({"dose": DOSES[LEVEL], "visit": np.where(TABLE["age band"] > 0.5, "home", "clinic")})
    taken = needed.sample(frac=1, random_state=0).reset_index(drop=True)
    log = TABLE.assign(**taken, reward=1.0 * (taken == needed).all(axis=1), terminated=1)
    roles = {"observation": NUMBERS, "action": ["dose", "visit"]}
    model.fit(TABLE[NUMBERS], needed)
    report = acme_ext.evaluate(log, {"p": model}, columns=roles, action_type="discrete", policy_output=output)
    assert report["p"].value > 0.9


def test_a_regressor_with_an_output_for_each_part_of_the_action():
    wanted = TABLE[NUMBERS].to_numpy() * [1, -1]
    log = TABLE.assign(action_0=RNG.random(900), action_1=-RNG.random(900), reward=0.0, terminated=1)
    log = acme_ext.load_dataset(log, columns={"observation": NUMBERS[::-1]})
    policy = acme_ext.load_policy(LinearRegression().fit(TABLE[NUMBERS], wanted)).for_log(log.schema)
    assert policy.distribution(log.observations, log.action_spec)[:, 0] == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("classifier", [RidgeClassifier(), LogisticRegression()])
@pytest.mark.parametrize("columns", [list(TABLE), NUMBERS, ["2nd weight"], "array"])
@pytest.mark.parametrize("classes", [2, 3])
def test_skl2onnx_exports_act_as_their_models_do(classifier, columns, classes, tmp_path):
    table = TABLE.astype(dict.fromkeys(NUMBERS, np.float32))
    features = table[NUMBERS].to_numpy() if columns == "array" else table[columns]
    steps = [(StandardScaler(), [name for name in NUMBERS if name in columns])]
    steps += [(OneHotEncoder(), ["ward"])] * ("ward" in columns)
    model = make_pipeline(StandardScaler() if columns == "array" else make_column_transformer(*steps), classifier)
    model.fit(features, DOSES[LEVEL.clip(max=classes - 1)])
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, features[:1]).SerializeToString())
    offered = NUMBERS if columns == "array" else tuple(TABLE)
    assert agreement(tmp_path / "model.onnx", model.predict(features), offered) > 0.995


@pytest.mark.parametrize("classes", [2, 3])
def test_the_margins_of_a_linear_svc_are_no_probabilities(classes, tmp_path):
    features = TABLE[NUMBERS].to_numpy(np.float32)
    model = LinearSVC(C=100).fit(features, DOSES[LEVEL.clip(max=classes - 1)])
    (tmp_path / "model.onnx").write_bytes(to_onnx(model, features[:1]).SerializeToString())
    assert agreement(tmp_path / "model.onnx", model.predict(features), NUMBERS) > 0.995


@pytest.mark.parametrize("taken", [RNG.integers(2, size=900), RNG.normal(1, 1, 900)], ids=["discrete", "continuous"])
def test_a_column_that_always_proposes_the_same(taken):
    log = TABLE.assign(episode=np.arange(900) // 3, action=taken, reward=1.0 * taken, proposed=1)
    log = log.assign(terminated=np.arange(900) % 3 == 2, truncated=False)
    report = acme_ext.evaluate(log, {"p": "column:proposed"}, columns={"observation": NUMBERS}, discount=1)
    assert report["p"].value == pytest.approx(3, abs=0.2)
