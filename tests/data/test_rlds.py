import json
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.errors import InputError
from tests.data.tfrecords import DAMAGE, check_read_or_refused, damaged, example, pngs, said, write

pytestmark = pytest.mark.filterwarnings("ignore::acme_ext.errors.InputWarning")

SHARD = "toy-train.tfrecord-00000-of-00001"


def tensor(*shape, dtype="float32", encoding="none"):
    return "Tensor", {"shape": shape, "dtype": dtype, "encoding": encoding}


def image(*shape, dtype="uint8"):
    return "Image", {"shape": shape, "dtype": dtype}


def spell(node, spelling):
    """Returns a dict, a list of one for a sequence, or a leaf as features.json has it."""
    proto = spelling != "plain"
    if isinstance(node, dict):
        children = {name: spell(child, "proto" if proto else spelling) for name, child in node.items()}
        kind, body = "FeaturesDict", {"features": children} if proto else children
    elif isinstance(node, list):
        child = spell(node[0], "proto" if proto else spelling)
        kind, body = "Sequence", {"feature": child, "length": "-1" if proto else None}
    else:
        kind, body = node
        if proto and "shape" in body:
            body = {**body, "shape": {"dimensions": [str(size or -1) for size in body["shape"]]}}
    name = f"tensorflow_datasets.core.features.{kind}"
    if spelling == "proto":
        return {"pythonClassName": name, kind[0].lower() + kind[1:]: body}
    return {"type": name, "content": body, "proto_cls": f"tensorflow_datasets.{kind}" if proto else ""}


FLAG = tensor(dtype="bool")
STEP = {"observation": tensor(), "action": tensor(), "reward": tensor(), "discount": tensor()}
STEP |= {"is_first": FLAG, "is_last": FLAG, "is_terminal": FLAG}


def episode(length=2, ends=False, **changes):
    t = np.arange(length + 1.0)
    steps = {"observation": t, "action": t + 0.5, "reward": (t + 1) * (t < length), "discount": t * 0 + 1}
    steps |= {"is_first": t == 0, "is_last": t == length, "is_terminal": (t == length) & ends, **changes}
    return {"id": 0, **{f"steps/{key}": values for key, values in steps.items()}}


def dataset(folder, records, spelling="proto", **step):
    write(folder / SHARD, records)
    features = {"id": tensor(dtype="int64"), "steps": [STEP | step]}
    (folder / "features.json").write_text(json.dumps(spell(features, spelling)))
    return folder


@given(st.lists(st.tuples(st.integers(1, 4), st.booleans()), min_size=1, max_size=4), st.booleans(), st.booleans())
def test_a_record_is_an_episode_whose_last_step_is_void(tmp_path_factory, shapes, marks_last, as_file):
    records = [episode(n, ends, **({} if marks_last else {"is_last": [0] * (n + 1)})) for n, ends in shapes]
    folder = dataset(tmp_path_factory.getbasetemp() / "rlds", records)
    log = load_dataset(folder / SHARD if as_file else folder)
    t = np.concatenate([np.arange(length) for length, _ in shapes])
    assert list(zip(log.episode_lengths, log.terminated, strict=True)) == shapes
    np.testing.assert_array_equal(np.c_[log.observations, log.actions, log.next_observations], t[:, None] + [0, 0.5, 1])
    np.testing.assert_array_equal(log.rewards, t + 1)


RANDOM = np.random.default_rng(0)
ARRAYS = {
    "rgb": RANDOM.integers(256, size=(3, 4, 2, 3), dtype=np.uint8),
    "deep": RANDOM.integers(2**16, size=(3, 2, 2, 1), dtype=np.uint16),
    "depth": RANDOM.random((3, 2, 2, 1), np.float32),
    "zipped": RANDOM.random((3, 2, 2)),
    "features": RANDOM.integers(99, size=(3, 2), dtype=np.int16),
}
RICH = {
    "observation": {
        "rgb": image(None, None, 3),
        "deep": image(2, 2, 1, dtype="uint16"),
        "depth": image(2, 2, 1, dtype="float32"),
        "zipped": tensor(2, 2, dtype="float64", encoding="zlib"),
        "features": tensor(None, dtype="int16", encoding="bytes"),
        "arm": {"open": FLAG, "goal": ("Text", {})},
        "contacts": [tensor()],
    },
    "action": {"move": tensor(2), "grip": FLAG},
}


def rich():
    parts = {
        "observation/rgb": pngs(ARRAYS["rgb"]),
        "observation/deep": pngs(ARRAYS["deep"]),
        "observation/depth": pngs(ARRAYS["depth"].view(np.uint8)),
        "observation/zipped": [zlib.compress(step.tobytes()) for step in ARRAYS["zipped"]],
        "observation/features": [step.tobytes() for step in ARRAYS["features"]],
        "observation/arm/open": [0, 1, 1],
        "observation/arm/goal": [b"lift"] * 3,
        "action/move": np.arange(6.0),
        "action/grip": [1, 0, 0],
    }
    return episode(**parts)


@pytest.mark.parametrize("spelling", ["plain", "wrapped", "proto"])
def test_nests_images_and_encoded_tensors(tmp_path, spelling):
    log = load_dataset(dataset(tmp_path, [rich()], spelling, **RICH))
    for name, array in ARRAYS.items():
        np.testing.assert_array_equal(log.next_observations[name], array[1:], strict=True)
    assert log.observations["arm"]["open"].tolist() == [[0], [1]]
    assert log.actions.tolist() == [[1, 0, 1], [0, 2, 3]]
    for words in ("'grip' (1), 'move' (2)", "text: 'observation/arm/goal'", "episode: 'id'", "'observation/contacts'"):
        assert words in said(log)


def test_a_jpeg_is_close_to_tensorflows_decoding(tmp_path):
    jpeg = tf.io.encode_jpeg(np.arange(192, dtype=np.uint8).reshape(8, 8, 3)).numpy()
    log = load_dataset(dataset(tmp_path, [episode(observation=[jpeg] * 3)], observation=image(8, 8, 3)))
    np.testing.assert_allclose(
        log.observations[0].astype(int), tf.io.decode_jpeg(jpeg, dct_method="INTEGER_ACCURATE"), atol=1
    )


def test_a_label_counts_the_actions_and_probabilities_are_kept(tmp_path):
    step = {"action": ("ClassLabel", {"numClasses": "5"}), "action_prob": tensor()}
    log = load_dataset(dataset(tmp_path, [episode(action=[3, 1, -1], action_prob=[0.5, 0.25, 0])], **step))
    assert (log.num_actions, log.actions.tolist(), log.action_probs.tolist()) == (5, [3, 1], [0.5, 0.25])


@pytest.mark.parametrize(
    ("record", "lengths", "terminated", "words"),
    [
        (episode(3, is_first=[1, 0, 1, 0]), [2, 1, 1], False, "divided"),
        (episode(0), [2], False, "under two steps"),
        (episode(reward=[0.0, 0, 1]), [2, 2], False, "was not counted"),
        (episode(discount=[1.0, 0, 0]), [2, 2], True, ""),
        (episode(is_terminal=[0, 1, 1]), [2, 2], True, "go on after"),
        (episode(is_first=[0, 0, 0]), [2, 2], False, "do not begin"),
    ],
)
def test_odd_episodes_are_reported(tmp_path, record, lengths, terminated, words):
    log = load_dataset(dataset(tmp_path, [episode(), record]))
    assert (log.episode_lengths.tolist(), log.terminated[-1]) == (lengths, terminated)
    assert words in said(log)


def test_splits_are_not_mixed(tmp_path):
    write(dataset(tmp_path, [episode(2)]) / "toy-val.tfrecord-00000-of-00001", [episode(3)])
    log = load_dataset(tmp_path)
    assert log.num_transitions == 2 and "not 'val'" in said(log)
    assert load_dataset(tmp_path / "*val.tfrecord*").num_transitions == 3
    (tmp_path / SHARD).rename(tmp_path / SHARD.replace("train", "test"))
    with pytest.raises(InputError, match="splits 'test', 'val'"):
        load_dataset(tmp_path)


def test_versions_are_not_mixed(tmp_path):
    dataset(tmp_path / "toy/config/1.0.0", [episode()])
    assert load_dataset(tmp_path).num_episodes == 1
    dataset(tmp_path / "toy/config/1.1.0", [episode()])
    with pytest.raises(InputError, match="'config/1.0.0', 'config/1.1.0'"):
        load_dataset(tmp_path)


def test_missing_shards_and_records_are_reported(tmp_path):
    (dataset(tmp_path, [episode()]) / SHARD).rename(tmp_path / "toy-train.tfrecord-00001-of-00002")
    (tmp_path / "dataset_info.json").write_text(json.dumps({"splits": [{"name": "train", "shardLengths": ["1", "4"]}]}))
    notes = said(load_dataset(tmp_path))
    assert "1 of the 2 shards" in notes and "has 1 record, but dataset_info.json lists 4" in notes


@pytest.mark.parametrize(("side", "message"), [(9_000, "claims to hold"), (12_000, "exceeds limit")])
def test_a_huge_image_is_refused_before_it_is_decoded(tmp_path, side, message):
    png = pngs(ARRAYS["rgb"])[0]
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    huge = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    with pytest.raises(InputError, match=message):
        load_dataset(dataset(tmp_path, [episode(9, observation=[huge] * 10)], observation=image(None, None, 3)))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"observation": tensor(2)}, "arrays of one shape"),
        ({"observation": tensor(3)}, r"shape \(1, 3\) for 3 steps"),
        ({"observation": image(2, 2, 3)}, "not of the type"),
        ({"observation": {"x": tensor()}}, "'steps/observation/x' is missing"),
        ({"action": ("Text", {})}, "no numbers at steps/action"),
    ],
)
def test_features_that_do_not_fit_are_refused(tmp_path, step, message):
    with pytest.raises(InputError, match=message):
        load_dataset(dataset(tmp_path, [episode()], **step))


@pytest.mark.parametrize("level", [SHARD, "features.json", "record"])
@given(damage=DAMAGE)
def test_damage_is_refused_or_harmless(tmp_path_factory, level, damage):
    content = example(rich())
    records = [content, damaged(content, damage) if level == "record" else content]
    folder = dataset(tmp_path_factory.getbasetemp() / "damaged_rlds", records, **RICH)
    if level != "record":
        (folder / level).write_bytes(damaged((folder / level).read_bytes(), damage))
    check_read_or_refused(folder)
