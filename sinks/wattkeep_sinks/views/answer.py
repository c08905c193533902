"""The answer to a question that needs no run: a verdict, tables, plots and what it rests on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from wattkeep.model.json_values import strict_json
from wattkeep_sinks.views.document import offline_page
from wattkeep_sinks.views.findings import Verdict
from wattkeep_sinks.views.listings import Listing

Unit = Literal["watts", "share", "number", "seconds", "name"]


@dataclass(frozen=True)
class PlotSeries:
    name: str
    x: Sequence[float | str]
    y: Sequence[float | None]
    style: Literal["line", "dots", "bars"] = "line"


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    x_unit: Unit
    y_unit: Unit
    series: Sequence[PlotSeries]
    x_title: str = ""
    x_marks: Sequence[tuple[float, str]] = ()
    y_marks: Sequence[tuple[float, str]] = ()
    y_range: tuple[float, float] | None = None


@dataclass(frozen=True)
class Answer:
    title: str
    origin: str
    """What its figures are: `modelled`, or the origin of a run."""
    provenance: str
    scope: str
    verdict: Verdict
    listings: Sequence[Listing]
    plots: Sequence[Plot]
    assumptions: Sequence[str]
    unknowns: Sequence[str] = ()


def answer_page(answer: Answer) -> str:
    return offline_page(answer.title, strict_json(asdict(answer)), "answer.js")
