"""Double reinforcement learning (Kallus and Uehara 2020, 2022), which is what `auto` answers with."""

from __future__ import annotations

import dataclasses

from acme_ext.ope.auto import q_choice, ratio_choice
from acme_ext.ope.cache import per_policy
from acme_ext.ope.estimators.common.base import Configurable
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.history import state
from acme_ext.ope.nuisances.history.selection import findings as history_of
from acme_ext.ope.nuisances.logger import support
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.nuisances.ratios import trajectory
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class DRL(Configurable):
    """The doubly robust score, cross-fitted by episode, with Q and ω chosen by held-out evidence."""

    name: str = "drl"
    title = "double reinforcement learning: the cross-fitted, doubly robust score"
    follows_episodes = values_logger = True

    def estimate(self, task: EvaluationTask) -> Measurement:
        found = _choose(task)[1].measurement
        view = self.view(task)
        if view.memory is None or not view.outlasts_the_log:
            return found
        beyond = trajectory.weights(task.for_logger()).closed_share * self.q_function(task).on_log.density_ratios.mean()
        return found.with_bias((state.trend_beyond_the_log(_prepared(task), beyond) / 2) ** 2)

    def view(self, task: EvaluationTask) -> EvaluationTask:
        return _choose(task)[0].task

    def findings(self, task: EvaluationTask) -> list[str]:
        return [] if self.view(task).memory is None else [each.sentence for each in history_of(_prepared(task))]

    def takes_features_for_state(self, task: EvaluationTask) -> bool:
        return bool(task.options.network)

    def explain(self, task: EvaluationTask) -> str:
        return " ".join(choice.reason for choice in _choose(task))

    def q_function(self, task: EvaluationTask) -> FittedQ:
        return _choose(task)[0].q

    def reweights_episodes(self, task: EvaluationTask) -> bool:
        return _choose(task)[1].follows_episodes


@per_policy
def _choose(task: EvaluationTask) -> tuple[q_choice.Choice, ratio_choice.Choice]:
    q = q_choice.choose(_prepared(task))
    return q, ratio_choice.choose(q.task, q.q, q.squared_bias)


def _prepared(task: EvaluationTask) -> EvaluationTask:
    return task if task.options.network else state.with_cut_steps_mended(support.with_settings_as_choices(task))
