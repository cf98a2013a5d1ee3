import pytest

from elbowroom.sla.chain import simulation


@pytest.fixture(autouse=True)
def shorter_simulations(monkeypatch):
    monkeypatch.setattr(simulation, "WORK", 6e6)
