"""Switch buffers: simulate a switch, compare ways of sharing its memory, and steer a real one."""

from typing import TYPE_CHECKING

from elbowroom.lazy import exports

if TYPE_CHECKING:
    from elbowroom.buffer.control.choices import as_agent as as_agent
    from elbowroom.buffer.control.learned import Policy as Policy
    from elbowroom.buffer.control.learned import load_policy as load_policy
    from elbowroom.buffer.control.rule import rule as rule
    from elbowroom.buffer.examples import write_example as write_example
    from elbowroom.buffer.sonic.advice import Advice as Advice
    from elbowroom.buffer.sonic.advice import advise as advise
    from elbowroom.buffer.sonic.inspection import Inspection as Inspection
    from elbowroom.buffer.sonic.inspection import inspect as inspect
    from elbowroom.buffer.switch.comparison import Comparison as Comparison
    from elbowroom.buffer.switch.comparison import compare as compare
    from elbowroom.buffer.switch.environment import SwitchEnv as SwitchEnv
    from elbowroom.buffer.switch.evaluation import Evaluation as Evaluation
    from elbowroom.buffer.switch.evaluation import evaluate as evaluate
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
    "write_example": "examples",
    "Advice": "sonic.advice",
    "advise": "sonic.advice",
    "Inspection": "sonic.inspection",
    "inspect": "sonic.inspection",
    "Comparison": "switch.comparison",
    "compare": "switch.comparison",
    "SwitchEnv": "switch.environment",
    "Evaluation": "switch.evaluation",
    "evaluate": "switch.evaluation",
    "Scenario": "switch.scenario",
    "build": "switch.scenario",
    "load": "switch.scenario",
    "Simulator": "switch.simulator",
    "Training": "training.search",
    "train": "training.search",
}
__all__ = list(_HOMES)
__getattr__ = exports(__name__, _HOMES)
