"""What `plan headroom` says of more racks, in words and tables."""

from typing import Any, TypeAlias

from wattkeep.model.names import counted, first_few
from wattkeep.model.units import format_watts
from wattkeep_sinks.views.listings import ROWS_LISTED, Cell, Listing

Figures: TypeAlias = dict[str, Any]

_NAMED, _PLACES_LISTED = 3, 12
_REASONS = {
    "power": "",
    "work": " (work lost)",
    "fallback": " (would trip before the fallback)",
    "feed-loss": " (would trip before a cap)",
    "lowest-cap": " (over at the lowest cap)",
}

GROWTH_ASSUMPTIONS = [
    "A new rack is as busy as those of its kind were, minute by minute. On a board of up to 8 "
    "racks, which one job may fill, it counts as the busiest; with no controller, they all do.",
    "Each kind of rack is tried alone, and only beside its like.",
    "PDUs that serve one rack come with it. Floor space, cooling and network are not counted.",
    "Dimmer's loss is modelled, with each cut on a third of the GPUs and a fifth dearer than the "
    "platform's curve. The site must outlast a lost controller, and a lost feed if it plans to.",
]


def growth_sentence(figures: Figures) -> str:
    """Empty if nothing above the racks has a rating."""
    if figures["more_racks"] is None:
        return ""
    text = f"Room for {_how_many(figures, figures)}"
    if dimmed := figures["with_dimmer"]:
        text += (
            f" with no controller, or {_how_many(figures, dimmed)} with Dimmer for at most "
            f"{100 * figures['max_loss']:g}% of the work"
        )
    return text


def _how_many(option: Figures, fit: Figures) -> str:
    if fit["more_gpus"] is None:
        return f"{counted(fit['more_racks'], 'more device')} like these"
    noun = f"more {option['platform']} {option['rack_level']}"
    text = f"{counted(fit['more_racks'], noun)} ({counted(fit['more_gpus'], 'GPU')})"
    return f"at least {text}" if (fit["more_racks_at_most"] or 0) > fit["more_racks"] else text


def growth_listings(figures: Figures) -> list[Listing]:
    if figures["more_racks"] is None:
        return []
    return [_options(figures), _places(figures), _moves(figures["moves"])]


def _ways(option: Figures) -> list[tuple[str, Figures]]:
    ways = (
        ("No controller", option),
        ("Dimmer", option["with_dimmer"]),
        ("No controller, any load", option["at_full_draw"]),
    )
    return [(name, fit) for name, fit in ways if fit and fit["more_racks"] is not None]


def _options(figures: Figures) -> Listing:
    rows: list[tuple[Cell, ...]] = []
    for option in figures["options"]:
        kind = "devices like these"
        if gpus := option["gpus_per_rack"]:
            kind = f"{option['platform']} {option['rack_level']}s of {gpus}"
        for name, fit in _ways(option):
            racks, most = fit["more_racks"], fit.get("more_racks_at_most") or 0
            limits = [each["device"] + _REASONS[each["reason"]] for each in fit["limited_by"]]
            rows.append(
                (
                    kind,
                    name + (f", losing {fit['work_lost']:.1%}" if "work_lost" in fit else ""),
                    f"{racks:,} to {most:,}" if most > racks else f"{racks:,}",
                    "–" if gpus is None else f"{racks * gpus:,}" + " or more" * (most > racks),
                    first_few(limits, _NAMED),
                )
            )
    caption = (
        "A bound: caps held some GPUs. The lower figure is sure. The higher holds only if they "
        "wanted no more than they drew."
    ) * figures["is_bound"]
    columns = ("Kind", "With", "More", "GPUs", "Limited by")
    return Listing("What else fits", caption, columns, rows[:ROWS_LISTED], (2, 3))


def _places(figures: Figures) -> Listing:
    rows: list[tuple[Cell, ...]] = []
    is_cut = False
    for name, fit in _ways(figures)[:2]:
        is_cut |= len(fit["places"]) > _PLACES_LISTED
        rows += [
            (name, each["beside"], " and ".join(each["feeds"]), f"{each['racks']:,}")
            for each in fit["places"][:_PLACES_LISTED]
        ]
    caption = f"The first {_PLACES_LISTED} of each; the JSON has all." * is_cut
    return Listing("Where", caption, ("With", "Beside", "On", "More"), rows, (3,))


def _moves(moves: list[Figures]) -> Listing:
    rows: list[tuple[Cell, ...]] = [
        (
            each["move"],
            f"beside {each['beside']}, on {' and '.join(each['feeds'])}",
            each["relieves"],
            format_watts(each["freed_w"]),
            f"{each['load_before']:.1%} to {each['load_after']:.1%}",
        )
        for each in moves
    ]
    caption = "In this order. Each relieves the limit that is then tightest, at uncapped demand."
    columns = ("Move", "To", "Relieves", "Frees", "Its load")
    return Listing("Moves that free the most", caption, columns, rows, (3, 4))
