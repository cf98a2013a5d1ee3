import pytest

from elbowroom import InputError, sla

OPENSLO = """
apiVersion: openslo/v1
kind: Service
metadata: {name: shop}
---
- apiVersion: openslo/v1
  kind: SLO
  metadata: {name: "../a: b\\n#"}
  spec:
    timeWindow: [{duration: 1Q, calendar: {startTime: 2022-02-01 00:00:00, timeZone: Asia/Tokyo}}]
    objectives: [{targetPercent: 99.95}]
- apiVersion: openslo/v1alpha
  kind: SLO
  metadata: {name: old}
  spec:
    timeWindows: [{count: 1, unit: Month, isRolling: true}]
    objectives: [{target: 0.9999}]
"""


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("openslo_v1_occurrences_rolling.yaml", [(0.99, 14, True)]),
        ("openslo_v1_timeslices_calendar.yaml", [(0.995, 30, False), (0.99, 30, False)]),
        ("pyrra_prometheus_http.yaml", [(0.99, 7, True)]),
        ("sloth_getting_started.yml", [(0.999, 30, True)]),
        ("sloth_k8s_getting_started.yml", [(0.999, 30, True)]),
    ],
)
def test_each_public_file_becomes_scenarios_that_load(cli, shared, tmp_path, name, expected):
    slos = cli("sla", "import", shared / "data/slo" / name, "--out", tmp_path, "--json").json[
        "slos"
    ]
    contracts = [sla.load(slo["file"]).contract for slo in slos]
    assert [(c.availability, c.period_minutes / 1440, c.rolling) for c in contracts] == expected
    assert [slo["availability"] for slo in slos] == [each[0] for each in expected]


def test_lists_versions_and_odd_names_give_plannable_files_in_the_folder(tmp_path):
    (spec := tmp_path / "slo.yaml").write_text(OPENSLO)
    quarterly, old = sla.import_slos(spec, tmp_path / "out").slos
    assert quarterly.file == tmp_path / "out/a-b.yaml"
    contract = sla.load(quarterly.file).contract
    assert (contract.period, contract.timezone, contract.start.month) == (
        "quarter",
        "Asia/Tokyo",
        2,
    )
    assert sla.plan(sla.load(old.file)).budget_minutes == 4.32
    costs = [line for line in old.scenario.splitlines() if "cost:" in line or "fee:" in line]
    assert len(costs) == 3 and all("TODO" in line for line in costs)


def test_an_edited_scenario_is_never_overwritten(tmp_path):
    (spec := tmp_path / "slo.yaml").write_text(OPENSLO)
    (tmp_path / "old.yaml").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        sla.import_slos(spec, tmp_path)
    assert (tmp_path / "old.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: Service", "holds no objective"),
        ("slos: [{name: a, objective: 999}]", r"slos\[0\].objective: should be a number above 0"),
        ("slos: [{objective: 99}]", r"slo.yaml: slos\[0\].name: missing"),
        (OPENSLO.replace("0.9999", "99.99"), r"document 2\[1\].spec.objectives\[0\].target"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, message):
    (spec := tmp_path / "slo.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        sla.import_slos(spec)
