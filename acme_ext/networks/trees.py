"""Decision trees as Sonnet modules, so that they are snapshotted and served as any network is."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import sonnet as snt
import tensorflow as tf

from acme_ext.data import limits
from acme_ext.data.schema import Schema
from acme_ext.networks.layers.actions import mask_illegal
from acme_ext.trees import nodes
from acme_ext.trees.columns import category_numbers
from acme_ext.trees.nodes import Branch, Forest, Leaf, Node, Split

_KEYS_PER_NODE = limits.MOST_CATEGORIES + 1


class ForestScores(snt.Module):
    """Maps observations to the sum of the trees' scores, float64 `[B, A]`. All trees descend a level at a time."""

    def __init__(self, forest: Forest, schema: Schema, name: str | None = None) -> None:
        super().__init__(name=name)
        self._read = functools.partial(_as_matrix, schema)
        self._count = len(forest)
        self._depth = max(map(_depth, forest))
        flat = list(forest)
        children = []
        for place, node in enumerate(flat):  # It grows as it goes. A leaf is its own child.
            children.append((place, place) if isinstance(node, Leaf) else (len(flat), len(flat) + 1))
            flat += [] if isinstance(node, Leaf) else [node.yes, node.no]
        splits = [node.split if isinstance(node, Branch) else Split(0) for node in flat]
        named = [_KEYS_PER_NODE * place + level for place, split in enumerate(splits) for level in split.levels]
        self._children = tf.constant(children)
        self._columns = tf.constant([split.column for split in splits])
        self._thresholds = tf.constant(np.array([split.threshold for split in splits], float))
        self._keys = tf.constant(sorted([-1, *named]), tf.float64)
        self._names_levels = tf.constant([bool(split.levels) for split in splits])
        self._blanks = tf.constant([split.blank for split in splits])
        self._scores = tf.constant([next(nodes.leaves(node)).scores for node in flat], tf.float64)

    def __call__(self, observation: Any) -> tf.Tensor:
        matrix = self._read(observation)
        places = tf.tile(tf.range(self._count)[None], [tf.shape(matrix)[0], 1])
        for _ in range(self._depth):
            values = tf.gather(matrix, tf.gather(self._columns, places), batch_dims=1)
            is_below = values <= tf.gather(self._thresholds, places)
            is_named = tf.gather(self._names_levels, places) & self._is_named(places, values)
            is_yes = tf.where(tf.math.is_nan(values), tf.gather(self._blanks, places), is_below | is_named)
            children = tf.gather(self._children, places)
            places = tf.where(is_yes, children[:, :, 0], children[:, :, 1])
        return tf.reduce_sum(tf.gather(self._scores, places), axis=1)

    def _is_named(self, places: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
        """Looks up each pair of a node and a category among the sorted keys of the pairs that answer yes."""
        keys = tf.reshape(_KEYS_PER_NODE * tf.cast(places, tf.float64) + values, [-1])
        found = tf.minimum(tf.searchsorted(self._keys, keys), len(self._keys) - 1)
        return tf.reshape(tf.gather(self._keys, found) == keys, tf.shape(places))


class ForestPolicy(snt.Module):
    """Takes the legal action with the highest score, as int32 `[B]`. Its snapshot also offers `advantages`.

    Attributes:
      tree: The policy, if it is a single tree.
    """

    def __init__(self, choice: Forest, advantages: Forest, schema: Schema, name: str | None = None) -> None:
        super().__init__(name=name)
        self.tree = choice[0] if len(choice) == 1 else None
        self._choice = ForestScores(choice, schema)
        self._advantages = ForestScores(advantages, schema)

    def __call__(self, observation: Any) -> tf.Tensor:
        return tf.argmax(mask_illegal(self._choice(observation), observation), axis=1, output_type=tf.int32)

    def advantages(self, observation: Any) -> tf.Tensor:
        """Returns how much more than the mean of all actions each is expected to earn `[B, A]`."""
        return tf.cast(self._advantages(observation), tf.float32)

    def snapshot_functions(self) -> dict[str, Callable[..., tf.Tensor]]:
        return {"advantages": self.advantages}


def _depth(node: Node) -> int:
    return 0 if isinstance(node, Leaf) else 1 + max(_depth(node.yes), _depth(node.no))


def _as_matrix(schema: Schema, observation: Any) -> tf.Tensor:
    """Does in TensorFlow what `trees.columns.as_matrix` does."""
    nest = schema.without_mask(observation)
    rows = tf.shape(tf.nest.flatten(nest)[0])[0]
    parts = [tf.zeros([rows, 0], tf.float64)]
    used = dict.fromkeys(schema.shapes, 0)
    for feature in schema.features:
        array = functools.reduce(operator.getitem, feature.key, nest)
        array = tf.reshape(tf.cast(array, tf.float64), [rows, int(np.prod(schema.shapes[feature.key]))])
        start = used[feature.key]
        used[feature.key] += int(np.prod(feature.shape))
        part = array[:, start : used[feature.key]]
        if feature.categories:
            positions = part[:, 0] if feature.is_coded else tf.cast(tf.argmax(part, axis=1), tf.float64)
            is_known = part[:, 0] >= 0 if feature.is_coded else tf.reduce_any(part > 0, axis=1)
            positions = tf.where(is_known, positions, tf.cast(len(feature.categories), tf.float64))
            part = tf.gather(category_numbers(feature), tf.cast(positions, tf.int32))[:, None]
        parts.append(part)
    return tf.concat(parts, axis=1)
