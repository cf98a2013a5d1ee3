import re

from elbowroom.buffer.matrix.formats import read_matrix
from elbowroom.buffer.matrix.model import PAVAIL, QMIN
from elbowroom.buffer.matrix.policy import load_policy


def test_the_claims_hold_on_ten_thousand_states_of_each_kind(cli, example, tmp_path):
    found = cli("reproduce", "disclosure", "--json", "--seed", 5, "--out", tmp_path / "q").json
    assert [claim["holds"] for claim in found["claims"]] == [True] * 3
    assert [(one["moves"], one["exact_moves"]) for one in found["examples"]] == [(72, 72), (52, 52)]
    assert found["examples"][1]["start"] == example
    assert not any(row[PAVAIL] for one in found["examples"] for row in one["at_rest"])
    for record in found["accuracy"]:
        assert record["states"] == 10_000
        assert record["stayed_ended"] >= 0.999
        assert record["left_bounds"] == 0
        assert record["median_moves"] <= 1.5 * record["median_exact_moves"]
    assert found["untrained"]["stayed_ended"] < 0.05
    assert load_policy(tmp_path / "q").training == found["training"]


def test_the_text_credits_the_source_and_shows_each_figure(cli):
    shown = cli("reproduce", "disclosure").out
    assert "Imran Pasha" in shown
    assert re.search(r"48×8 +shared +10 and 18 +100\.00%", shown)


def test_the_examples_are_those_that_the_paper_prints(cli, shared, tmp_path):
    paper = (shared / "papers" / "buffer-disclosure.txt").read_text(encoding="utf-8")
    printed = []
    for text in re.findall(r"\[\[.*?\]\]", paper, re.DOTALL):
        (tmp_path / "m.txt").write_text(text)
        printed.append(read_matrix(tmp_path / "m.txt"))
    printed[0][:, QMIN] = printed[1][:, QMIN]
    examples = cli("reproduce", "disclosure", "--json").json["examples"]
    ours = [one[key] for one in examples for key in ("start", "published")]
    assert ours == [matrix.tolist() for matrix in printed]
