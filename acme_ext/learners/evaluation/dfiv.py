"""Deep feature instrumental variable regression for policy evaluation (Xu et al. 2021; Chen et al. 2022).

The Bellman equation is a regression, r = Q(s, a) - γ·d·Q(s', a') + noise, but its noise depends on s', so least squares
is biased. The pair (s, a) is an instrument. With Q = φ·w, stage 1 predicts the regressors from features ψ(s, a), and
stage 2 regresses r on that prediction. Both stages are solved in closed form, and their losses train ψ and φ.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal

import sonnet as snt
import tensorflow as tf
from acme import types
from acme.utils import counting, loggers

from acme_ext.errors import InputError, check_choice, check_count, check_range
from acme_ext.learners.common import batches, losses
from acme_ext.learners.common.base import Learner
from acme_ext.learners.common.batches import Batch, Metrics
from acme_ext.learners.common.optimizers import Adam, LearningRate
from acme_ext.learners.evaluation.ridge import Ridge, mean_product
from acme_ext.learners.evaluation.target_policy import TargetPolicy
from acme_ext.networks.variables import all_variables, create_variables, trainable_variables
from acme_ext.replay.in_memory import InMemoryBatches

Stage1Target = Literal["difference", "next_feature"]


class DFIVLearner(Learner):
    """Learns the Q function of a fixed policy by two-stage regression. It snapshots both of its networks.

    Each step leaves the last layer solved for its own batch, which is noisy. Call `solve` before reading values.
    The networks run as at inference, with no dropout and fixed batch-norm statistics: the regression is on the small
    difference between φ at two states, so φ must be the same function at both.

    Attributes:
      value_func: Q.
      value_feature: φ.
      instrumental_feature: ψ.
      stage1_weight: The solution of stage 1, `[ψ's features, φ's features]`.
      policy: The `policy_net`. The discount, the penalties and the numbers of updates are kept under their own names.
    """

    metric_names = ("stage1_loss", "stage2_loss")

    def __init__(
        self,
        value_func: snt.Module,
        instrumental_feature: snt.Module,
        policy_net: Callable[[Any], Any] | None,
        discount: float,
        value_learning_rate: LearningRate,
        instrumental_learning_rate: LearningRate,
        value_reg: float,
        instrumental_reg: float,
        stage1_reg: float,
        stage2_reg: float,
        instrumental_iter: int,
        value_iter: int,
        dataset: batches.Source,
        d_tm1_weight: float = 1.0,
        counter: counting.Counter | None = None,
        logger: loggers.Logger | None = None,
        checkpoint: bool = True,
        checkpoint_interval_minutes: float = 10.0,
        *,
        stage1_target: Stage1Target = "difference",
        **options: Any,
    ) -> None:
        """Builds the networks, and resumes if there is a checkpoint.

        Args:
          value_func: Maps `(observation, action)` to Q. It holds φ as `feature` or `_feature`, and one more variable:
            the weights w.
          instrumental_feature: Maps `(observation, action)` to ψ. Both φ and ψ include a constant column.
          policy_net: Maps observations to actions, probabilities or a TFP distribution. If None, each batch holds that
            for its next observations, in `extras["next_action"]`.
          discount: Multiplies the batch's own discount, which is 0 where an episode terminates.
          value_learning_rate: Adam's, for φ.
          instrumental_learning_rate: Adam's, for ψ.
          value_reg: The L2 penalty on φ's variables.
          instrumental_reg: The L2 penalty on ψ's variables.
          stage1_reg: The ridge penalty of stage 1, against the mean squared error.
          stage2_reg: Likewise for stage 2.
          instrumental_iter: Updates of ψ in a step.
          value_iter: Updates of φ in a step. All share one batch: separate batches bias the values of rare states.
          dataset: See `Learner`.
          d_tm1_weight: The weight of terminal transitions in both stages. Any but 1 biases Q if termination is random.
          counter: See `Learner`.
          logger: See `Learner`.
          checkpoint: See `Learner`.
          checkpoint_interval_minutes: See `Learner`.
          stage1_target: Whether stage 1 predicts the `difference` φ(s, a) - γ·d·φ(s', a'), or only the `next_feature`
            d·φ(s', a').
          **options: The other options of `Learner`. XLA is off by default, since it makes the solves no faster.
        """
        options.setdefault("jit_compile", False)
        super().__init__(
            dataset,
            counter=counter,
            logger=logger,
            checkpoint=checkpoint,
            checkpoint_interval_minutes=checkpoint_interval_minutes,
            **options,
        )
        self.discount = check_range("discount", discount, 0, 1)
        self.value_reg = check_range("value_reg", value_reg, 0)
        self.instrumental_reg = check_range("instrumental_reg", instrumental_reg, 0)
        self.stage1_reg = check_range("stage1_reg", stage1_reg, 0)
        self.stage2_reg = check_range("stage2_reg", stage2_reg, 0)
        self.instrumental_iter = check_count("instrumental_iter", instrumental_iter)
        self.value_iter = check_count("value_iter", value_iter)
        self._terminal_weight = check_range("d_tm1_weight", d_tm1_weight, 0)
        self._predicts_difference = check_choice("stage1_target", stage1_target, Stage1Target) == "difference"
        self.policy = policy_net
        self._policy = TargetPolicy(policy_net, self.spec)

        inputs = [self.spec.observation, self.spec.action]
        create_variables(value_func, inputs)
        self.value_func = value_func
        self.instrumental_feature = instrumental_feature
        self.value_feature, self._weight = split_value_func(value_func)
        shape = [create_variables(net, inputs).shape[0] for net in (instrumental_feature, self.value_feature)]
        self.stage1_weight = tf.Variable(tf.zeros(shape), trainable=False)
        self._value_optimizer, self._instrumental_optimizer = (
            Adam(trainable_variables(network), rate, beta1=0.5, beta2=0.9)
            for network, rate in (
                (self.value_feature, value_learning_rate),
                (instrumental_feature, instrumental_learning_rate),
            )
        )
        self._track(
            {"value_func": value_func, "instrumental_feature": instrumental_feature},
            stage1_weight=self.stage1_weight,
            value_optimizer=self._value_optimizer,
            instrumental_optimizer=self._instrumental_optimizer,
        )

    def solve(self, dataset: Iterable[Any] | None = None) -> None:
        """Solves both stages for the current features over many batches, in float64 and constant memory, and saves.

        Args:
          dataset: A finite iterable of batches, such as `stream.take(200)`. By default, every row of in-memory data.
        """
        weights = None
        if dataset is None:
            if not isinstance(self._source, InMemoryBatches):
                raise InputError("This learner's dataset may never end. Pass a finite one, such as dataset.take(200).")
            dataset = self._source.in_order()
            if (weights := self._source.sample_weights) is not None:
                weights = weights / weights.mean()
        gram = 0.0
        rows = 0
        for step, item in enumerate(dataset):
            batch = batches.as_float32(batches.as_transition(item))
            columns = self._columns(batch, self._policy.choose(batch, tf.constant([self._seed, step], tf.int64)))
            joined = tf.concat(columns, axis=1)
            if weights is not None:
                joined *= tf.cast(weights[rows : rows + len(joined), None] ** 0.5, joined.dtype)
            gram = gram + len(joined) * mean_product(joined, joined)
            rows = rows + len(joined)
        if not rows:
            raise InputError("solve got no batch. Pass a dataset that is not empty.")
        if not tf.reduce_all(tf.math.is_finite(gram)):
            raise self._diverged("the features or rewards to solve for are not finite")
        # Both regressions depend on the rows only through their Gram matrix, so any rows with the same one will do.
        values, vectors = tf.linalg.eigh(gram / rows)
        stand_in = tf.transpose(vectors * tf.sqrt(tf.maximum(values, 0) * len(values)))
        self._solve_stages(*tf.split(stand_in, [column.shape[1] for column in columns], axis=1))
        self._save(force=True)

    def _update(self, batch: Batch, seed: tf.Tensor) -> Metrics:
        """Updates ψ and then φ. ψ's last update and φ's first share their forward passes."""
        next_action = self._policy.choose(batch, seed)
        for turn in range(1 - self.instrumental_iter, self.value_iter):
            with tf.GradientTape(persistent=True) as tape:
                stage1_loss, stage2_loss = self._losses(*self._columns(batch, next_action))
                stage1_objective = stage1_loss + _penalty(self.instrumental_feature, self.instrumental_reg)
                stage2_objective = stage2_loss + _penalty(self.value_feature, self.value_reg)
            updates = [(self._instrumental_optimizer, stage1_objective)] if turn <= 0 else []
            updates += [(self._value_optimizer, stage2_objective)] if turn >= 0 else []
            for optimizer, objective in updates:
                optimizer.apply(tape.gradient(objective, optimizer.targets))
        return {"stage1_loss": stage1_loss, "stage2_loss": stage2_loss}

    def _columns(self, batch: types.Transition, next_action: tf.Tensor) -> list[tf.Tensor]:
        """Returns ψ(s, a), φ(s, a), d·φ(s', a') and r, each scaled by the root of its row's weight."""
        columns = [
            self.instrumental_feature(batch.observation, batch.action),
            self.value_feature(batch.observation, batch.action),
            batch.discount[:, None] * self._policy.expect(self.value_feature, batch.next_observation, next_action),
            batch.reward[:, None],
        ]
        if self._terminal_weight == 1:
            return columns
        root_weight = tf.where(batch.discount[:, None] == 0, self._terminal_weight**0.5, 1.0)
        return [root_weight * column for column in columns]

    def _stage1_target(self, phi: tf.Tensor, next_phi: tf.Tensor) -> tf.Tensor:
        return phi - self.discount * next_phi if self._predicts_difference else next_phi

    def _regressors(self, phi: tf.Tensor, prediction: tf.Tensor) -> tf.Tensor:
        return prediction if self._predicts_difference else phi - self.discount * prediction

    def _solve_stages(
        self, psi: tf.Tensor, phi: tf.Tensor, next_phi: tf.Tensor, reward: tf.Tensor
    ) -> tuple[Ridge, tf.Tensor, tf.Tensor]:
        """Stores and returns both solutions. They need no gradient in the losses that they minimise."""
        psi, phi, next_phi = (tf.stop_gradient(column) for column in (psi, phi, next_phi))
        gram = mean_product(psi, psi)
        stage1 = Ridge(gram, self.stage1_reg)
        exact_v = stage1.solve(mean_product(psi, self._stage1_target(phi, next_phi)))
        v = tf.cast(exact_v, psi.dtype)
        if self._predicts_difference:  # The regressors are ψ·V, so their moments follow from those of ψ.
            moments = [tf.transpose(exact_v) @ each for each in (gram @ exact_v, mean_product(psi, reward))]
        else:
            regressors = self._regressors(phi, psi @ v)
            moments = [mean_product(regressors, each) for each in (regressors, reward)]
        w = tf.cast(Ridge(moments[0], self.stage2_reg).solve(moments[1]), psi.dtype)
        self.stage1_weight.assign(tf.cast(v, tf.float32))
        self._weight.assign(tf.reshape(tf.cast(w, self._weight.dtype), self._weight.shape))
        return stage1, v, w

    def _losses(
        self, psi: tf.Tensor, phi: tf.Tensor, next_phi: tf.Tensor, reward: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor]:
        stage1, v, w = self._solve_stages(psi, phi, next_phi, reward)
        target = self._stage1_target(phi, next_phi)
        stage1_loss = losses.mean_square(tf.stop_gradient(target) - psi @ v)
        # Stage 1 is linear in its target, so the gradient through V needs only the one column V·w.
        psi = tf.stop_gradient(psi)
        predicted = psi @ tf.cast(stage1.solve(mean_product(psi, target @ w)), psi.dtype)
        return stage1_loss, losses.mean_square(reward - self._regressors(phi @ w, predicted))


def _penalty(network: snt.Module, l2_weight: float) -> tf.Tensor:
    return losses.regularization(network) + (l2_weight * losses.l2(network) if l2_weight else 0.0)


def split_value_func(value_func: snt.Module) -> tuple[snt.Module, tf.Variable]:
    """Returns φ and w."""
    feature = getattr(value_func, "feature", None) or getattr(value_func, "_feature", None)
    inner = set() if feature is None else {id(variable) for variable in all_variables(feature)}
    outer = [variable for variable in all_variables(value_func) if id(variable) not in inner]
    if feature is None or len(outer) != 1:
        raise InputError(
            "value_func must hold its features as `feature`, and one more variable: the weights that multiply them. "
            "acme_ext.networks.ValueFunction(feature) is such a module."
        )
    return feature, outer[0]
