import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.data.formats.common.file import File
from acme_ext.data.formats.tfrecord import protos, rl_unplugged, stretches
from acme_ext.errors import InputError
from tests.data.tfrecords import DAMAGE, check_read_or_refused, damaged, example, feature, pngs, said, write

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")


def episode(length, ends=False, base=0.0, padding=np.nan):
    """State t is base + t. Its action is that plus a half, and earns t + 1."""
    states = base + np.arange(length + 1.0)
    return {
        "observation/arm/angles": np.stack([states, -states], 1),
        "observation/height": states,
        "action": states + 0.5,
        "reward": np.array([padding, *range(1, length + 1)], float),
        "discount": np.array([padding, *[1] * (length - 1), not ends], float),
        "step_type": np.array([0, *[1] * (length - 1), 2], float),
    }


def transitions(steps):
    early = {**steps, "reward": np.append(steps["reward"][1:], 0), "discount": np.append(steps["discount"][1:], 0)}
    return [{key: values[t : t + 2] for key, values in early.items()} for t in range(len(steps["reward"]) - 1)]


@given(st.lists(st.binary(max_size=20) | st.sampled_from([507, 508, 509, 70_000]).map(np.random.RandomState(0).bytes)))
def test_checksums_are_tensorflows(tmp_path_factory, contents):
    path = write(tmp_path_factory.getbasetemp() / "bytes", contents)
    assert [content for _, content in protos._records(File(path))] == contents


@given(
    shapes=st.lists(st.tuples(st.integers(1, 4), st.booleans()), min_size=1, max_size=4),
    layout=st.sampled_from(["episodes", "transitions"]),
    shard_bytes=st.sampled_from([1, 1 << 20]),
)
def test_both_layouts_give_the_episodes(tmp_path_factory, shapes, layout, shard_bytes):
    records = [episode(length, ends, 10.0 * index) for index, (length, ends) in enumerate(shapes)]
    if layout == "transitions":
        records = [record for steps in records for record in transitions(steps)]
    path = write(tmp_path_factory.getbasetemp() / "train-00000-of-00001", records, "GZIP")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(stretches, "SHARD_BYTES", shard_bytes)
        assert len(list(rl_unplugged.read(File(path)))) == (len(records) if shard_bytes == 1 else 1)
        log = load_dataset(path)
    states = np.concatenate([10 * index + np.arange(length) for index, (length, _) in enumerate(shapes)])
    assert list(zip(log.episode_lengths, log.terminated, strict=True)) == shapes
    np.testing.assert_array_equal(log.observations["arm"]["angles"][:, 1], -states)
    np.testing.assert_array_equal(log.next_observations["height"][:, 0], states + 1)
    np.testing.assert_array_equal(log.actions[:, 0], states + 0.5)
    np.testing.assert_array_equal(log.rewards, states % 10 + 1)
    assert "starting states" not in said(log) and "discount of their own" not in said(log)


def test_episodes_padded_with_zeros_are_late_too_and_files_do_not_run_together(tmp_path):
    for name in "ab":
        write(tmp_path / name, [{**episode(3, padding=0.0), "episode_id": 7}])
    assert load_dataset(tmp_path).returns().tolist() == [6, 6]


def test_shuffled_transitions_say_what_became_of_the_starts(tmp_path):
    log = load_dataset(write(tmp_path / "log", transitions(episode(3, ends=True))[::-1]))
    assert (log.rewards.tolist(), log.terminated.tolist()) == ([3, 2, 1], [True, False, False])
    assert [(x.kind, x.spoils_values) for x in log.reading.problems] == [("unknown_starts", True)]


def test_a_sequence_example_reads_as_an_example_does(tmp_path):
    lists = {
        key: tf.train.FeatureList(feature=[feature(step) for step in values]) for key, values in episode(3).items()
    }
    record = tf.train.SequenceExample(feature_lists={"feature_list": lists}).SerializeToString()
    logs = [load_dataset(write(tmp_path / "log", [content])) for content in (record, episode(3))]
    assert logs[0].fingerprint() == logs[1].fingerprint()


def test_the_real_world_suite_stores_actions_late_too(tmp_path):
    record = {"observation:x": [0.0, 1, 2], "action": [0, 0.5, 1.5], "reward": [0.0, 1, 2], "discount": [0.0, 1, 1]}
    log = load_dataset(write(tmp_path / "log", [record]))
    assert (log.actions.tolist(), log.rewards.tolist()) == ([[0.5], [1.5]], [1, 2])


def test_a_last_step_of_bsuite_is_a_true_end(tmp_path):
    record = {"observation": [0.0, 1], "action": [0, 0], "reward": [1.0, 0], "discount": [1.0, 1], "step_type": [0, 2]}
    assert load_dataset(write(tmp_path / "log", [{**record, "episodic_reward": [1.0, 1]}])).terminated.all()


def test_raw_camera_bytes_are_pixels(tmp_path):
    frames = np.arange(36, dtype=np.uint8).reshape(3, 2, 2, 3)
    log = load_dataset(write(tmp_path / "log", [{**episode(2), "observation/camera": [x.tobytes() for x in frames]}]))
    np.testing.assert_array_equal(log.next_observations["camera"], frames[1:], strict=True)


FRAMES = np.random.default_rng(0).integers(256, size=(6, 3, 2, 1), dtype=np.uint8)


def atari(t):
    stacks = {"o_t": pngs(FRAMES[t : t + 4]), "o_tp1": pngs(FRAMES[t + 1 : t + 5])}
    return {**stacks, "a_t": t, "a_tp1": t + 1, "r_t": 2.0 * t, "d_t": 1.0 - t, "episode_id": 5}


def test_atari_transitions_stack_their_frames(tmp_path):
    log = load_dataset(write(tmp_path / "log", [atari(0), atari(1)], "GZIP"))
    np.testing.assert_array_equal(log.next_observations[1], np.concatenate(FRAMES[2:], 2), strict=True)
    assert (log.actions.tolist(), log.returns().tolist(), log.terminated.tolist()) == ([0, 1], [2], [True])
    assert "where the task starts" in said(log)


def test_atari_episodes_have_only_their_discounts_late(tmp_path):
    record = {"observations": pngs(FRAMES[:3]), "actions": [0, 1, 0], "unclipped_rewards": [1.0, 2, 0]}
    log = load_dataset(write(tmp_path / "log", [{**record, "discounts": [1.0, 1, 0]}]))
    np.testing.assert_array_equal(log.observations, FRAMES[:2])
    assert (log.rewards.tolist(), log.terminated.tolist()) == ([1, 2], [True])


@pytest.mark.parametrize("discounts", [[1, 0.9, 0.9], [1, 0.0, 1]])
def test_other_discounts_are_applied(tmp_path, discounts):
    log = load_dataset(write(tmp_path / "log", [{**episode(2), "discount": discounts}]))
    assert log.discounts.tolist() == pytest.approx(discounts[1:])
    assert log.returns(0.5) == pytest.approx(log.rewards[0] + 0.5 * discounts[1] * log.rewards[1])


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([{"image": [1], "label": [2]}], "features 'image', 'label'"),
        ([{"steps/reward": [1.0]}], "features.json"),
        ([b"\xff\xff"], "no tf.train.Example"),
        ([episode(2), {**episode(2), "action": [1.0] * 4}], "record 2 .* 4 values for 3 steps"),
        ([episode(2), {**episode(2), "action": [1.0] * 6}], r"'action' has shape \(2,\), but earlier \(1,\)"),
        ([{**episode(2), "step_type": [0, 2, 0]}], "middle of the record"),
        ([{**episode(2), "observation": [0.0] * 3}], "both an array and a dict"),
    ],
)
def test_refusals_name_the_cause(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        load_dataset(write(tmp_path / "log", records))


def test_a_changed_number_fails_the_checksum(tmp_path):
    path = write(tmp_path / "log", [episode(2)])
    path.write_bytes(path.read_bytes().replace(np.float32(1.5).tobytes(), np.float32(2.5).tobytes()))
    with pytest.raises(InputError, match="record 1 .* checksum"):
        load_dataset(path)


@pytest.mark.parametrize("level", ["", "GZIP", "episode", "atari"])
@given(damage=DAMAGE)
def test_damage_is_refused_or_harmless(tmp_path_factory, level, damage):
    path = tmp_path_factory.getbasetemp() / "damaged"
    if level in ("episode", "atari"):  # Under a valid checksum.
        content = example(episode(3) if level == "episode" else atari(0))
        write(path, [content, damaged(content, damage)])
    else:
        path.write_bytes(damaged(write(path, [episode(3), episode(2)], level).read_bytes(), damage))
    check_read_or_refused(path)


def test_reading_imports_no_tensorflow(tmp_path):
    code = "import sys, acme_ext; acme_ext.load_dataset(sys.argv[1]); assert 'tensorflow' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, write(tmp_path / "log", [atari(0), atari(1)])], check=True)
