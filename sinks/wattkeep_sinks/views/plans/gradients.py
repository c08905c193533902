"""`plan gradients` as figures and as an answer."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from wattkeep.model.names import counted
from wattkeep.model.units import format_watts
from wattkeep.planning.gradients.rounds import LADDER, Round, Senders, cost_of_round
from wattkeep_sinks.views.answer import Answer, Plot, PlotSeries
from wattkeep_sinks.views.findings import Verdict
from wattkeep_sinks.views.listings import Cell, Listing


def _metric(amount: float, unit: str) -> str:
    for power, prefix in zip(
        range(12, -10, -3), ("T", "G", "M", "k", "", "m", "µ", "n"), strict=True
    ):
        if amount >= 0.9995 * 10.0**power:
            return f"{amount / 10.0**power:.3g} {prefix}{unit}"
    return f"{amount:.3g} {unit}"


def _name(each: Round) -> str:
    return "uncompressed" if each.bits == 32 else f"{each.keep:.0%} at {each.bits} bits"


def plan_rounds(
    values: int, senders: Senders, target_s: float, links: str
) -> tuple[Answer, dict[str, Any]]:
    """`links` says where their speeds came from."""
    rounds = [cost_of_round(values, each, senders) for each in LADDER]
    best = next((each for each in rounds if each.round_s <= target_s), rounds[-1])
    meets, count = best.round_s <= target_s, len(senders.link_bps)
    assumptions = [
        links,
        "Each sender puts its gradient up its own link, and gets the mean back in the same code. "
        "Latency and the time to encode are not counted.",
        f"A sender more than {_metric(senders.max_age_s, 's')} behind the median is left out "
        "(--max-age), unless that is over a quarter of them.",
        f"A sender that takes part draws {format_watts(senders.power_w)} (--sender-power), and a "
        f"bit takes {senders.joules_per_bit * 1e12:g} pJ (--bit-energy). The gain is in time.",
        "What compression costs in accuracy depends on the model. Use error feedback, and test it.",
    ]
    figures = {
        "values": values,
        "target_s": target_s,
        "meets_target": meets,
        "all_senders": count,
        **asdict(best),
        "settings": [asdict(each) for each in rounds],
        "assumptions": assumptions,
    }
    left_out = f", without {counted(count - best.senders, 'sender')}" * (best.senders < count)
    cost = f"{_metric(best.bytes, 'B')} and {_metric(best.round_s, 's')} a round"
    outcome = f"{_name(best)}{left_out}: {cost}"
    verdict = (
        f"Send {outcome}"
        if meets
        else f"Nothing meets {_metric(target_s, 's')}. At best, {outcome}"
    )
    answer = Answer(
        "plan gradients",
        "modelled",
        "Modelled: bytes are exact, and times and energy follow from the assumptions below.",
        f"{_metric(4 * values, 'B')} of gradient, {counted(count, 'sender')}",
        Verdict(verdict, "good" if meets else "warning"),
        [_listing(rounds, best, target_s)],
        [_plot(rounds, target_s)],
        assumptions,
    )
    return answer, figures


def _listing(rounds: Sequence[Round], best: Round, target_s: float) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            _name(each) + " (best)" * (each is best),
            _metric(each.bytes, "B"),
            f"{each.senders:,}",
            _metric(each.round_s, "s"),
            _metric(each.round_s_with_all, "s") if np.isfinite(each.round_s_with_all) else "never",
            _metric(each.energy_j, "J"),
        )
        for each in rounds
    ]
    caption = f"The best is the mildest whose round takes at most {_metric(target_s, 's')}."
    columns = ("Setting", "Bytes", "Senders", "Round", "With all", "Energy")
    return Listing("Settings", caption, columns, rows, (1, 2, 3, 4, 5))


def _plot(rounds: Sequence[Round], target_s: float) -> Plot:
    names = [_name(each) for each in rounds]
    series = [
        PlotSeries("chosen senders", names, [each.round_s for each in rounds], "bars"),
        PlotSeries("all senders", names, [each.round_s_with_all for each in rounds], "bars"),
    ]
    marks = [(target_s, "target")] * (target_s <= 2 * rounds[0].round_s)
    return Plot("Time for a round", "", "name", "seconds", series, y_marks=marks)
