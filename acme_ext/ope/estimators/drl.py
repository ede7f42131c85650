"""Double reinforcement learning (Kallus and Uehara 2020, 2022), which is what `auto` answers with."""

from __future__ import annotations

import dataclasses

from acme_ext.ope.auto import q_choice, ratio_choice
from acme_ext.ope.cache import per_policy
from acme_ext.ope.estimators.base import BuiltIn
from acme_ext.ope.inference.measurement import Measurement
from acme_ext.ope.nuisances.logger import support
from acme_ext.ope.nuisances.q.on_log import FittedQ
from acme_ext.ope.task import EvaluationTask


@dataclasses.dataclass(kw_only=True)
class DRL(BuiltIn):
    """The doubly robust score, cross-fitted by episode, with Q and ω chosen by held-out evidence."""

    name: str = "drl"
    title = "double reinforcement learning: the cross-fitted, doubly robust score"
    follows_episodes = values_logger = True

    def estimate(self, task: EvaluationTask) -> Measurement:
        return _choose(task)[1].measurement

    def explain(self, task: EvaluationTask) -> str:
        return " ".join(choice.reason for choice in _choose(task))

    def q_function(self, task: EvaluationTask) -> FittedQ:
        return _choose(task)[0].q

    def reweights_episodes(self, task: EvaluationTask) -> bool:
        return _choose(task)[1].follows_episodes


@per_policy
def _choose(task: EvaluationTask) -> tuple[q_choice.Choice, ratio_choice.Choice]:
    if not task.options.network:
        task = support.with_settings_as_choices(task)
    q = q_choice.choose(task)
    return q, ratio_choice.choose(task, q.q)
