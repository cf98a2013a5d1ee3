"""The matrix model as a Gymnasium environment, registered as `elbowroom/Matrix-v0`."""

from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from elbowroom.buffer.matrix import dynamics, states
from elbowroom.buffer.matrix.formats import as_matrix, as_text
from elbowroom.buffer.matrix.model import Matrix, Sharing, SwitchMatrix
from elbowroom.buffer.matrix.policy import FEATURES
from elbowroom.errors import InputError
from elbowroom.io import files
from elbowroom.learn.task import Floats
from elbowroom.runtime.kernels import FixedTypes

_TURNS_PER_QUEUE = 40


class MatrixEnv(gymnasium.Env[Floats, Any]):
    """Rebalance a switch one unit at a time, from random feasible states or from your `matrix`.

    Each step is one queue's turn, and the pools take steps in rotation.

    ## Actions
    0: no action. 1: add a unit to the queue. 2: take one away. A move that is impossible changes
    nothing.

    ## Observations
    What the learned policy sees, named in `policy.SCHEMA`. `info["row"]` is the row whose turn it
    is, `info["loss"]` says whether any queue drops, and `matrix` is the whole state.

    ## Rewards
    The disclosure's table, with its −100 for any other action.

    ## End
    Never terminated: stopping when loss ends would pay an agent to prolong it. Truncated after
    `turns` steps, by default 40 for each queue.
    """

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["ansi"], "render_fps": 4}  # type: ignore[misc]

    def __init__(
        self,
        ports: int = 3,
        queues: int = 3,
        pool: Sharing = "dedicated",
        *,
        matrix: files.StrPath | ArrayLike | None = None,
        turns: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        self._is_random = matrix is None
        self._switch = (
            states.blank_switch(ports, queues, pool)
            if matrix is None
            else SwitchMatrix(as_matrix(matrix), pool)
        )
        self._limit = _TURNS_PER_QUEUE * len(self._switch.matrix) if turns is None else turns
        if self._limit < 1:
            raise InputError(f"turns: {turns} leaves nothing to play; give 1 or more")
        self.render_mode, self._stepping = render_mode, FixedTypes()
        self._steps = -1
        self.observation_space = spaces.Box(-1, 1, FEATURES.shape[1:])
        self.action_space = spaces.Discrete(len(dynamics.ACTIONS))

    @property
    def matrix(self) -> Matrix:
        """The state as the disclosure's matrix."""
        return self._switch.holding(self._state.pools.held)

    def _observe(self, view: int, queue: int) -> tuple[Floats, dict[str, Any]]:
        info = {
            "row": int(self._switch.rows[queue]),
            "loss": bool(np.count_nonzero(self._state.lack)),
        }
        return FEATURES[view].copy(), info

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Floats, dict[str, Any]]:
        super().reset(seed=seed)
        if self._is_random:
            self._switch = states.draw_switch(self._switch, self.np_random)
        self._state, self._steps = dynamics.begin(self._switch.pools), 0
        return self._observe(dynamics.views(self._state)[0], self._state.turn[0])

    def step(self, action: Any) -> tuple[Floats, float, bool, bool, dict[str, Any]]:
        if self._steps < 0:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        pool = self._steps % len(self._state.turn)
        reward, view, queue = self._stepping.call(dynamics.step, self._state, pool, int(action))
        self._steps += 1
        seen, info = self._observe(view, queue)
        return seen, float(reward), False, self._steps >= self._limit, info

    def render(self) -> Any:
        return as_text(self.matrix) if self.render_mode == "ansi" else None
