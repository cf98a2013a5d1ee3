"""Switch buffers: simulate a switch, compare ways of sharing its memory, and steer a real one."""

from typing import TYPE_CHECKING

from elbowroom.lazy import exports

if TYPE_CHECKING:
    from elbowroom.buffer.control.choices import as_agent as as_agent
    from elbowroom.buffer.control.learned import Policy as Policy
    from elbowroom.buffer.control.learned import load_policy as load_policy
    from elbowroom.buffer.control.rule import rule as rule
    from elbowroom.buffer.examples import init as init
    from elbowroom.buffer.live.demo.run import demo as demo
    from elbowroom.buffer.live.linux import LinuxDevice as LinuxDevice
    from elbowroom.buffer.live.sonic import SonicDevice as SonicDevice
    from elbowroom.buffer.live.steering import rollback as rollback
    from elbowroom.buffer.live.steering import steer as steer
    from elbowroom.buffer.matrix.disclosure import reproduce_disclosure as reproduce_disclosure
    from elbowroom.buffer.matrix.environment import MatrixEnv as MatrixEnv
    from elbowroom.buffer.matrix.formats import read_matrix as read_matrix
    from elbowroom.buffer.matrix.formats import write_matrix as write_matrix
    from elbowroom.buffer.matrix.rebalancing import Rebalancing as Rebalancing
    from elbowroom.buffer.matrix.rebalancing import rebalance as rebalance
    from elbowroom.buffer.sonic.advice import Advice as Advice
    from elbowroom.buffer.sonic.advice import advise as advise
    from elbowroom.buffer.sonic.inspection import Inspection as Inspection
    from elbowroom.buffer.sonic.inspection import inspect as inspect
    from elbowroom.buffer.switch.comparison import Comparison as Comparison
    from elbowroom.buffer.switch.comparison import compare as compare
    from elbowroom.buffer.switch.environment import SwitchEnv as SwitchEnv
    from elbowroom.buffer.switch.evaluation import Evaluation as Evaluation
    from elbowroom.buffer.switch.evaluation import evaluate_agent as evaluate_agent
    from elbowroom.buffer.switch.scenario import Scenario as Scenario
    from elbowroom.buffer.switch.scenario import build as build
    from elbowroom.buffer.switch.scenario import load as load
    from elbowroom.buffer.switch.simulator import Simulator as Simulator
    from elbowroom.buffer.training.search import Training as Training
    from elbowroom.buffer.training.search import train as train

_HOMES = {
    "as_agent": "control.choices",
    "Policy": "control.learned",
    "load_policy": "control.learned",
    "rule": "control.rule",
    "init": "examples",
    "demo": "live.demo.run",
    "LinuxDevice": "live.linux",
    "SonicDevice": "live.sonic",
    "rollback": "live.steering",
    "steer": "live.steering",
    "reproduce_disclosure": "matrix.disclosure",
    "MatrixEnv": "matrix.environment",
    "read_matrix": "matrix.formats",
    "write_matrix": "matrix.formats",
    "Rebalancing": "matrix.rebalancing",
    "rebalance": "matrix.rebalancing",
    "Advice": "sonic.advice",
    "advise": "sonic.advice",
    "Inspection": "sonic.inspection",
    "inspect": "sonic.inspection",
    "Comparison": "switch.comparison",
    "compare": "switch.comparison",
    "SwitchEnv": "switch.environment",
    "Evaluation": "switch.evaluation",
    "evaluate_agent": "switch.evaluation",
    "Scenario": "switch.scenario",
    "build": "switch.scenario",
    "load": "switch.scenario",
    "Simulator": "switch.simulator",
    "Training": "training.search",
    "train": "training.search",
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
