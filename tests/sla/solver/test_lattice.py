import numpy as np
import pytest

from elbowroom.sla.repair import Family, Repair
from elbowroom.sla.solver.lattice import ModeOutages, lattice_for

CAPPED = Repair(Family.LOGNORMAL, 60.0, 1.0, cap_minutes=10.0)


@pytest.mark.parametrize(
    ("threshold", "most_outages", "steps"), [(40, 20, 512), (1280, 20, 128), (640, 200, 512)]
)
def test_steps_are_short_only_where_capped_outages_can_meet_a_threshold(
    threshold, most_outages, steps
):
    lattice = lattice_for(np.array([float(threshold)]), [ModeOutages(CAPPED, most_outages)], 64)
    assert threshold / lattice.levels[0].step == pytest.approx(steps)
