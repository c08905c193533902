"""Passes over the ticks of a recording in which nothing would be decided.

Such ticks only add to sums, windows and spectra, which is done for many at once. Any other tick is
stepped as usual, so the results are those of stepping them all. Ticks are passed over only while no
timer is running and nothing has been decided for a whole window, and then in two cases:

1. They repeat the last tick, and either nothing is capped or that tick has filled the window.
2. Nothing is capped, the site is bare, and no device's power passes its trigger.

The last ticks before a change are always stepped, which fills Dimmer's windows again.
"""

from collections.abc import Sequence

import numpy as np

from wattkeep.core.domain_stage import DomainStage
from wattkeep.core.power.sensing.minutes import MINUTE_S
from wattkeep.core.power.sensing.window import WINDOW_S
from wattkeep.core.site_stage import SiteStage
from wattkeep.model.messages.blocks import FrameBlock
from wattkeep.model.messages.frames import Message
from wattkeep.model.messages.results import CapChange, CapConfirmed, DimmerEpisode, JobDevices

_DECISIONS = CapChange, CapConfirmed, DimmerEpisode, JobDevices
# Fewer ticks cost less to step than to pass over.
_LEAST_TICKS = 3
# How many rows are first tried against the triggers. It doubles while they pass.
_FIRST_ROWS = 64


class FastForward:
    def __init__(self, domains: DomainStage, site: SiteStage) -> None:
        self._domains, self._site = domains, site
        self._undecided_s = 0

    def after(
        self, block: FrameBlock, tick: int, outputs: Sequence[Message]
    ) -> tuple[int, list[Message]]:
        """Take a stepped tick's outputs. Gives the next tick to step, and results up to it."""
        decided = any(isinstance(each, _DECISIONS) for each in outputs)
        self._undecided_s = 0 if decided else self._undecided_s + 1
        first = tick + 1
        if block.ticks[-1] - first <= _LEAST_TICKS or not self._may_pass():
            return first, []
        row, is_idle = block.row_at(tick), self._domains.is_idle and self._site.is_idle
        stop, rows = block.ticks.item(row + 1) - 1, None
        if is_idle and (end := self._quiet_until(block, row) - WINDOW_S) > stop + 1:
            stop, rows = end, slice(block.row_at(first), block.row_at(end - 1) + 1)
        elif not is_idle and tick - block.ticks[row] < WINDOW_S:
            return first, []
        if self._domains.is_calibrating:
            stop = min(stop, tick - tick % MINUTE_S + MINUTE_S)
        stop = int(min(stop, first + self._domains.steady_for_s))
        if stop - first < _LEAST_TICKS:
            return first, []

        ticks, values, fast_w = np.array([first, stop]), None, None
        if rows and block.values is not None:
            ticks, values = (
                block.ticks[rows.start : rows.stop + 1].clip(first, stop),
                block.values[rows],
            )
            fast_w = None if block.fast_w is None else block.fast_w[rows]
        results, domains = self._domains.pass_over(ticks, values)
        return stop, results + self._site.pass_over(domains, fast_w)

    def _may_pass(self) -> bool:
        setup = self._site.setup
        # These judge every tick, or every row of results.
        if setup.settings.grid.profile or setup.settings.alerts.thresholds or setup.site.cooling:
            return False
        if setup.settings.scheduling.enabled:
            return False
        return self._undecided_s > WINDOW_S and self._domains.is_settled and self._site.is_settled

    def _quiet_until(self, block: FrameBlock, row: int) -> int:
        """The first tick after this row at which a device may pass its trigger."""
        row, count = row + 1, _FIRST_ROWS
        # A job's stalls are told from each tick's power.
        if block.values is not None and not self._site.setup.settings.jobs.stall_w:
            while len(quiet := self._domains.under_trigger(block.values[row : row + count])):
                if not quiet.all():
                    return int(block.ticks[row + quiet.argmin()])
                row, count = row + len(quiet), 2 * count
        return int(block.ticks[row])
