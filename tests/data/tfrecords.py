"""TFRecord files as TensorFlow itself writes them."""

import contextlib

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

from acme_ext import load_dataset
from acme_ext.errors import InputError

DAMAGE = st.tuples(st.floats(0, 1), st.none() | st.binary(min_size=1, max_size=4))


def feature(values):
    if isinstance(values, list) and values and isinstance(values[0], bytes):
        return tf.train.Feature(bytes_list={"value": values})
    array = np.ravel(values)
    return tf.train.Feature(
        **{"float_list" if array.dtype.kind == "f" else "int64_list": {"value": (array + 0).tolist()}}
    )


def example(features):
    message = tf.train.Example(features={"feature": {key: feature(values) for key, values in features.items()}})
    return message.SerializeToString(deterministic=True)


def write(path, records, compression=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(record if isinstance(record, bytes) else example(record))
    return path


def pngs(frames):
    return [tf.io.encode_png(frame).numpy() for frame in frames]


def said(log):
    return " ".join(log.reading.notes)


def damaged(content, damage):
    share, garbage = damage
    at = int(share * (len(content) - 1))
    return content[:at] if garbage is None else content[:at] + garbage + content[at + len(garbage) :]


def check_read_or_refused(path):
    with contextlib.suppress(InputError):
        assert np.isfinite(load_dataset(path).rewards).all()
