"""Downtime budgets: describe a contract, then simulate, solve, learn, share and follow it."""

from typing import TYPE_CHECKING

from elbowroom import lazy

if TYPE_CHECKING:
    from elbowroom.sla.chain.learning.environment import ChainEnv as ChainEnv
    from elbowroom.sla.chain.learning.parallel import ChainParallelEnv as ChainParallelEnv
    from elbowroom.sla.chain.negotiation import negotiate as negotiate
    from elbowroom.sla.chain.planning import ChainPlan as ChainPlan
    from elbowroom.sla.chain.settling import settle as settle
    from elbowroom.sla.chain.simulation import ChainSimulation as ChainSimulation
    from elbowroom.sla.checking import validate as validate
    from elbowroom.sla.history.backtesting import backtest as backtest
    from elbowroom.sla.history.survey import fit as fit
    from elbowroom.sla.learning.environment import SLAEnv as SLAEnv
    from elbowroom.sla.learning.environment import SLAVectorEnv as SLAVectorEnv
    from elbowroom.sla.learning.suite import evaluate_agent as evaluate_agent
    from elbowroom.sla.learning.thesis import reproduce_thesis as reproduce_thesis
    from elbowroom.sla.learning.training import train as train
    from elbowroom.sla.learning.tuning import tune as tune
    from elbowroom.sla.live.advising import advise as advise
    from elbowroom.sla.live.importing import import_slos as import_slos
    from elbowroom.sla.live.watching import watch as watch
    from elbowroom.sla.model import Start as Start
    from elbowroom.sla.planning import Plan as Plan
    from elbowroom.sla.planning import plan as plan
    from elbowroom.sla.planning import plan_all as plan_all
    from elbowroom.sla.policy import Policy as Policy
    from elbowroom.sla.policy import load_policy as load_policy
    from elbowroom.sla.quoting import quote as quote
    from elbowroom.sla.scenario import Scenario as Scenario
    from elbowroom.sla.scenario import json_schema as json_schema
    from elbowroom.sla.scenario import load as load
    from elbowroom.sla.simulation import Simulation as Simulation
    from elbowroom.sla.simulation import simulate as simulate
    from elbowroom.sla.starting import init as init

_HOMES = {
    "chain.learning.environment": "ChainEnv",
    "chain.learning.parallel": "ChainParallelEnv",
    "chain.negotiation": "negotiate",
    "chain.planning": "ChainPlan",
    "chain.settling": "settle",
    "chain.simulation": "ChainSimulation",
    "checking": "validate",
    "history.backtesting": "backtest",
    "history.survey": "fit",
    "learning.environment": "SLAEnv SLAVectorEnv",
    "learning.suite": "evaluate_agent",
    "learning.thesis": "reproduce_thesis",
    "learning.training": "train",
    "learning.tuning": "tune",
    "live.advising": "advise",
    "live.importing": "import_slos",
    "live.watching": "watch",
    "model": "Start",
    "planning": "Plan plan plan_all",
    "policy": "Policy load_policy",
    "quoting": "quote",
    "scenario": "Scenario json_schema load",
    "simulation": "Simulation simulate",
    "starting": "init",
}
__getattr__ = lazy.exports(
    __name__, {name: home for home, names in _HOMES.items() for name in names.split()}
)
