"""Training, tuning and grading an agent, in words, tables and charts."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from elbowroom.learn.seeds import MedianInterval
from elbowroom.report import frame
from elbowroom.report.frame import Block, Chart, Page, Table
from elbowroom.report.sla import policy_map
from elbowroom.sla.policy import Policy
from elbowroom.sla.rl.problem import SingleProblem, regret_of
from elbowroom.sla.rl.training import TrainingResult
from elbowroom.sla.rl.tuning import TuningResult
from elbowroom.units import show_money, show_share

if TYPE_CHECKING:
    from elbowroom.sla.rl.suite import Scorecard

_LINEAR_BELOW = 0.001


def show_regret(regret: float) -> str:
    """Write a regret, which is undefined where the optimum costs nothing."""
    return f"{round(regret, 4) + 0.0:.2%}" if math.isfinite(regret) else "undefined"


def _reference(training: TrainingResult) -> str:
    if not training.problem.is_solved_exactly:
        return "best planned"
    return "pooled" if training.terms else "optimal"


def _grades(training: TrainingResult) -> Table:
    """Return each greedy policy beside the one that regret is measured against."""
    rows = []
    for name, one in training.algorithms.items():
        cost = show_money(one.expected_cost)
        if one.standard_error > 0:
            cost += f" ± {show_money(one.standard_error)}"
        effort = f"{one.steps:,}", f"{one.seconds:.1f}"
        rows.append(
            [name, cost, show_regret(one.regret), show_share(one.breach_probability), *effort]
        )
    best = training.problem.optimum()
    cost, breach = show_money(best.expected_cost), show_share(best.breach_probability)
    rows.append([_reference(training), cost, "", breach, "", ""])
    return Table(["Policy", "Expected cost", "Regret", "Breach", "Steps", "Seconds"], rows)


def _interval(interval: MedianInterval) -> str:
    ends = f"{show_regret(interval.low)} to {show_regret(interval.high)}"
    return f"{math.floor(100 * interval.confidence)}% confidence interval, {ends}"


def _best_responses(training: TrainingResult) -> list[Block]:
    rows = [
        [
            *(name, own.name),
            *map(show_money, (own.expected_cost, own.best_response_cost, own.deviation_gain)),
        ]
        for name, learned in training.algorithms.items()
        for own in learned.operators
    ]
    named = {"tariff": "the negotiated tariff", "fixed": "fixed contributions"}
    terms = named.get(training.terms or "", f"the terms in {training.terms}")
    left_out = " Fixed amounts are left out of the bills." if training.terms in named else ""
    middle = " The bills are those of the middle run." if training.regret_interval else ""
    return [
        f"Each operator's agent learned from its own bill, under {terms}.{left_out}{middle}",
        Table(["Policy", "Operator", "Its bill", "Best response", "Gain from deviating"], rows, 2),
    ]


def _worse_than_simple(training: TrainingResult) -> list[Block]:
    simplest, cost = min(training.baselines.items(), key=lambda named: named[1])
    return [
        f"The {name} policy is worse than {simplest}, which needs no learning: it costs "
        f"{show_money(one.expected_cost - cost)} more a period."
        for name, one in training.algorithms.items()
        if one.expected_cost - cost > max(2 * one.standard_error, 1e-4 * one.expected_cost, 1e-6)
    ]


def blocks(training: TrainingResult) -> list[Block]:
    """Return the grades, how they vary with the seed, and which do worse than no learning.

    Selfish agents get their own grades in place of the last.
    """
    spread = [
        f"Over {len(one.seeds)} seeds, the median regret of {name} is {show_regret(one.regret)} "
        f"({_interval(one.regret_interval)})."
        for name, one in training.algorithms.items()
        if one.regret_interval
    ]
    verdicts = _best_responses(training) if training.terms else _worse_than_simple(training)
    return [_grades(training), *spread, *verdicts]


def tuning_blocks(tuning: TuningResult, fixed: Mapping[str, object]) -> list[Block]:
    """Return the trials, best first, and how to train with the best and the `fixed` settings."""
    rows = [
        [
            "0 (defaults)" if trial.number == 0 else str(trial.number),
            *(f"{value:.3g}" for value in trial.settings.values()),
            *(show_regret(trial.regret), show_regret(max(trial.regrets))),
        ]
        for trial in sorted(tuning.trials, key=lambda trial: trial.regret)
    ]
    best = {**fixed} | {name: f"{value:.3g}" for name, value in tuning.best.settings.items()}
    options = " ".join(f"--set {name}={value}" for name, value in best.items())
    return [
        Table(["Trial", *tuning.best.settings, "Mean regret", "Worst seed"], rows),
        f"Train with the best: --algo {tuning.algorithm} {options}",
    ]


def scorecard_blocks(card: "Scorecard") -> list[Block]:
    """Return an agent's grade on each scenario of a suite."""
    rows = [
        [
            *(row.scenario, show_money(row.expected_cost), show_money(row.optimal_cost)),
            *(show_regret(row.regret), show_share(row.breach_probability)),
            *map(show_regret, row.baselines.values()),
        ]
        for row in card.rows
    ]
    header = ["Scenario", "Expected cost", "Optimal cost", "Regret", "Breach"]
    header += ["Best fixed mode", "One-line rule", "Random"]
    mean = f"On suite {card.suite_version}, the mean regret is {show_regret(card.mean_regret)}"
    if card.mean_regret_interval:
        seeds = len(card.rows[0].regrets)
        mean += f" (median of {seeds} seeds; {_interval(card.mean_regret_interval)})"
    spreads = [
        f"  {row.scenario}: {_interval(row.regret_interval)}"
        for row in card.rows
        if row.regret_interval
    ]
    legend = "The last three columns are the regrets of policies that need no learning."
    return [Table(header, rows), legend, f"{mean}.", *spreads]


def recommendation(training: TrainingResult, baselines: Mapping[str, float]) -> str:
    """Say whether the best learned policy is worth running, beside the best simple one."""
    if training.terms:
        gap = f"With selfish agents the chain costs {show_money(training.expected_cost)} a period"
        gap += f", against {show_money(training.optimal_cost)} if it were run as one."
        if training.regret <= 0.02:
            return f"These terms hold up. {gap}"
        if all(own.deviation_gain <= 0.01 * abs(own.expected_cost) for own in training.operators):
            return f"Do not sign these terms. {gap} No agent can cut its own bill by more than 1%."
        return f"Train for longer: some agent could still cut its own bill by over 1%. {gap}"
    simplest = min(baselines, key=baselines.__getitem__)
    name, saving = training.algorithm, baselines[simplest] - training.expected_cost
    if saving <= max(2 * training.standard_error, 1e-4 * training.expected_cost):
        return f"Do not use the {name} policy: it saves nothing over {simplest}."
    gain = f"The {name} policy saves {show_money(saving)} a period over {simplest}."
    if training.regret > 0.01:
        excess = show_money(training.expected_cost - training.optimal_cost)
        return f"Train for longer, or use the planned policy, which costs {excess} less. {gain}"
    return f"Use the {name} policy: its regret is at most 1%. {gain}"


def _curves(training: TrainingResult, baselines: dict[str, float]) -> Chart:
    from matplotlib.ticker import EngFormatter, LogLocator

    simplest = min(baselines, key=baselines.__getitem__)
    with frame.drawing() as figure:
        by_steps, by_seconds = figure.subplots(1, 2, sharey=True)
        for (name, learned), colour in zip(
            training.algorithms.items(), frame.COLOURS, strict=False
        ):
            for run in learned.seeds:
                steps, seconds, _, regrets = zip(*run.curve, strict=True)
                is_middle = run.seed == learned.seed
                style: dict[str, Any] = {
                    "color": colour,
                    "alpha": 1 if is_middle else 0.25,
                    "clip_on": False,
                }
                by_steps.plot(steps, regrets, ".-", label=name if is_middle else None, **style)
                by_seconds.plot(seconds, regrets, ".-", **style)
        level = min(regret_of(baselines[simplest], training.optimal_cost), 1e6)
        for axes, label in ((by_steps, simplest), (by_seconds, None)):
            axes.axhline(level, color="black", linestyle="--", linewidth=1, label=label)
        by_steps.set_yscale("symlog", linthresh=_LINEAR_BELOW, linscale=0.5)
        low, high = by_steps.dataLim.intervaly
        by_steps.set(xscale="log", xlabel="environment steps", ylabel="regret")
        by_steps.set_ylim(min(low, 0), max(1.5 * high, 0.01))
        by_steps.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
        by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
        by_steps.minorticks_off()
        by_steps.yaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        by_seconds.set(xlabel="seconds of training", xlim=0)
        figure.legend(loc="outside upper center", ncols=5)
        others = " Pale lines are the other seeds." if training.regret_interval else ""
        return frame.chart(figure, f"The greedy policy's regret as training went on.{others}")


def _maps(training: TrainingResult, problem: SingleProblem) -> Chart:
    optimal = problem.solved.evaluation
    policies = {"optimal": optimal.policy} | {
        name: one.policy
        for name, one in training.algorithms.items()
        if isinstance(one.policy, Policy)
    }
    names, shown = problem.model.operator.mode_names, policy_map.modes_to_show(optimal)
    most_minutes = policy_map.downtime_to_show(optimal)
    with frame.drawing(1 + 2.4 * len(shown)) as figure:
        rows = figure.subplots(len(shown), len(policies), sharex=True, sharey=True, squeeze=False)
        for panels, running in zip(rows, shown, strict=True):
            for axes, (name, policy) in zip(panels, policies.items(), strict=True):
                policy_map.draw_policy(axes, policy, running, most_minutes)
                axes.set_title(
                    f"{name}\nif in {names[running]}" if len(shown) > 1 else name, fontsize=10
                )
        policy_map.add_legend(figure, optimal.policy)
        caption = "The mode chosen at a review, by time and downtime so far."
        return frame.chart(figure, caption)


def _settings(training: TrainingResult) -> Table:
    runs = training.algorithms.values()
    names = dict.fromkeys(name for one in runs for name in one.settings)
    rows = [[name, *(str(one.settings.get(name, "")) for one in runs)] for name in names]
    return Table(["Setting", *training.algorithms], rows)


def page(training: TrainingResult) -> Page:
    """Return the learning curves, and each learned policy beside the optimal one."""
    problem, baselines = training.problem, training.baselines
    simple = [
        [name, show_money(cost), show_regret(regret_of(cost, training.optimal_cost))]
        for name, cost in baselines.items()
    ]
    sections: list[tuple[str, list[Block]]] = [
        (
            "Grades",
            [*blocks(training), Table(["Without learning", "Expected cost", "Regret"], simple)],
        ),
        ("Learning curve", [_curves(training, baselines)]),
    ]
    if isinstance(problem, SingleProblem):
        sections.append(("Policies", [_maps(training, problem)]))
    first, last = training.seeds[0].seed, training.seeds[-1].seed
    seeds = f"seed {first}" if first == last else f"seeds {first} to {last}"
    return Page(
        f"Training on {Path(training.source).name}",
        f"Learned from simulated periods alone, with {seeds}. "
        f"Regret is a policy's expected cost over the {_reference(training)} one's, minus 1.",
        [
            (f"Regret, {training.algorithm}", show_regret(training.regret)),
            (f"Expected cost, {training.algorithm}", show_money(training.expected_cost)),
            (f"{_reference(training).capitalize()} cost", show_money(training.optimal_cost)),
        ],
        [*sections, ("Settings", [_settings(training)])],
        recommendation(training, baselines),
        problem.model.currency,
    )
