"""Keeps old results from paging anyone. A backlog still goes into the history."""

from collections.abc import Iterable, Mapping

from wattkeep.model.messages.results import Alert, PowerRows, Reroute, Result

# Networks catch up at their own pace, so the end of an old alert may still be on its way.
_SETTLE_S = 5.0


class PageGate:
    """Picks the alerts that may reach a person, from the site stage's results in their order.

    An alert fires once. If that was in a backlog it is held, and pages only if it still stands
    when the results reach the present. Whoever was paged always hears of the end.
    """

    def __init__(
        self,
        lease_s: int,
        held: Mapping[str, tuple[Alert, float]] | None = None,
        paged: Iterable[str] = (),
    ) -> None:
        self._lease_s = lease_s
        self.held = dict(held or {})
        """Each with the time from which it may page."""
        self.paged = set(paged)

    def pass_reroute(self, result: Result, wall_s: float) -> list[Reroute]:
        """Filter a fabric stage's results. A reroute passes only if its command could still act."""
        return [result] if isinstance(result, Reroute) and self._is_fresh(result, wall_s) else []

    def pass_on(self, result: Result, wall_s: float) -> list[Result]:
        """Filter the site stage's results. Current totals pass too: they give the time, and show
        that the pipeline is alive.
        """
        fresh = self._is_fresh(result, wall_s)
        pages: list[Result] = []
        if isinstance(result, Alert) and result.end is None:
            self.held[result.id] = result, wall_s if fresh else wall_s + _SETTLE_S
        elif isinstance(result, Alert):
            unheard = self.held.pop(result.id, None) is not None
            # A fresh end with no known start was paged before this worker took over.
            if result.id in self.paged or (fresh and not unheard):
                pages.append(result)
            self.paged.discard(result.id)
        if fresh:
            due = [name for name, (_, from_s) in self.held.items() if from_s <= wall_s]
            pages += [self.held.pop(name)[0] for name in due]
            self.paged.update(due)
        return [*pages, result] if fresh and isinstance(result, PowerRows) else pages

    def _is_fresh(self, result: Result, wall_s: float) -> bool:
        return result.tick + self._lease_s > wall_s
