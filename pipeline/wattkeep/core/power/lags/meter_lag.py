"""How late a meter is, and what it would read if it were not.

A meter may give an old value, or the mean of a minute, under a fresh timestamp. It is compared with
the GPUs under it, whose draw comes by another path. Several delays and spans are tried on that
draw, and the one whose result the meter follows is kept. What the GPUs have done since then is what
the meter has still to show.

A meter is taken to be prompt until a late one fits far better. So the GPUs' word can hold a further
cut back for a minute at most, and never stands in for the meter's level.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from wattkeep.core.power.sensing.window import WINDOW_S, rows_since
from wattkeep.model.arrays import F32, F64, I64, Bools
from wattkeep.model.state import Processor, stored

_FITTED_S, _LONGEST_S = 50, 70
_ROWS = _FITTED_S + _LONGEST_S
_PROMPT_DELAYS_S = range(-3, 3)
"""Sensors that are polled every few seconds differ by this much, either way."""
_DELAY_S, _SPAN_S = np.transpose(
    [(delay_s, 1) for delay_s in (*_PROMPT_DELAYS_S, *range(3, 20), *range(20, 61, 2))]
    + [
        (delay_s, span_s)
        for span_s in (10, 15, 20, 30, 40, 50, 60)
        for delay_s in (0, 2, 5, 10, 20)
        if delay_s + span_s <= _LONGEST_S
    ]
)
_PROMPT = len(_PROMPT_DELAYS_S)
"""So many of those come first."""
_LAG_S = np.maximum(_DELAY_S + (_SPAN_S - 1) / 2, 0) * (np.arange(len(_DELAY_S)) >= _PROMPT)
_IDLE_FIT_S = 20
_APART_S = 25
"""A prompt meter is doubted only for a miss this recent. A step that is half out of the fitted span
fits many lags."""
_AT_ONCE = 64
"""Devices in one fit, which bounds its memory."""

# All of these are shares of the device's limit.
_NEAR, _MOVED, _CLEAR_MISS = 0.85, 0.02, 0.03
_GAIN_RANGE, _GAIN_FIRMNESS = (0.25, 1.25), 0.003
"""Watts at the meter for each of the GPUs'. It leans to 1. A line may carry a third of them."""
_TO_LEAVE_PROMPT, _TO_CHANGE = 0.3, 0.7
"""Another lag is taken if its squared error is under this share of the present one's."""


class MeterLag(Processor, tag="meter_lag"):
    """Its arrays have a column for each of the `watched` devices."""

    _last: int | None = stored("last")
    _past_w: F32 = stored("past_w")
    _kind: I64 = stored("kind")
    _gain: F64 = stored("gain")

    def __init__(self, watched: I64) -> None:
        self.watched, self._last = watched, None
        self._past_w = np.full((_ROWS, 2, len(watched)), np.nan, np.float32)
        """What the meter read, and what the GPUs drew."""
        self._kind = np.zeros(len(watched), np.int64)
        """Its place in `_DELAY_S` and `_SPAN_S`."""
        self._gain = np.ones(len(watched))
        self._means_w: F64 | None = None
        self.is_settled = True

    def means_w(self) -> F64:
        """Of the meter and of the GPUs, over two minutes. NaN if they could not be compared."""
        if self._means_w is None:
            self._means_w = self._past_w.mean(axis=0, dtype=np.float64)
        return self._means_w

    @property
    def is_comparable(self) -> Bools:
        """The meter seems prompt, and the GPUs under it are measured too."""
        is_measured: Bools = ~np.isnan(self._past_w[(self._last or 0) % _ROWS, 0])
        return is_measured & (self._kind < _PROMPT)

    @property
    def is_even(self) -> bool:
        return not (np.ptp(self._past_w, axis=0) > 0).any()

    def highest_w(self) -> F64:
        """Of each meter, in two minutes."""
        return np.asarray(self._past_w[:, 0].max(axis=0), np.float64)

    def push(self, tick: int, meter_w: F64, gpus_w: F64, comparable: Bools) -> None:
        past_w, last, self._means_w = self._past_w, self._last or 0, None
        lacking = np.isnan(past_w[last % _ROWS, 0])
        past_w[rows_since(self._last, tick, _ROWS)] = past_w[last % _ROWS].copy()
        past_w[tick % _ROWS], self._last = (meter_w, gpus_w), tick
        if (anew := lacking == comparable).any():
            past_w[:, :, anew] = np.where(comparable, past_w[tick % _ROWS], np.nan)[:, anew]
        past_w[tick % _ROWS, :, ~comparable] = np.nan

    def learn(self, limit_w: F64, cutting: Bools) -> None:
        """Only devices near their limit, whose GPUs have moved, are worth a fit.

        It is costly, so one that seems prompt and is not `cutting` gets it only now and then.
        """
        newest_w = self._past_w[(self._last or 0) % _ROWS, 0]
        self.is_settled = not (self._kind >= _PROMPT).any()
        if not len(near := np.flatnonzero(newest_w > _NEAR * limit_w)):
            return
        # Each test reads more of the past than the one before, and so takes only those that passed.
        shares = self.in_order(near, _APART_S) / limit_w[near]
        is_late = self._kind >= _PROMPT
        doubted = near[(np.ptp(shares[:, 0] - shares[:, 1], axis=0) > _CLEAR_MISS) | is_late[near]]
        is_due = cutting | is_late | ((self._last or 0) % _IDLE_FIT_S == 0)
        due, others = doubted[is_due[doubted]], doubted[~is_due[doubted]]
        for first in range(0, len(due), _AT_ONCE):
            columns, shares = self._moved(due[first : first + _AT_ONCE], limit_w)
            if len(columns):
                self.is_settled = False
                self._fit(columns, shares[:, 0].T, shares[:, 1].T)
        for first in range(0, len(others), _AT_ONCE):
            if self.is_settled:
                self.is_settled = not len(self._moved(others[first : first + _AT_ONCE], limit_w)[0])

    def _moved(self, columns: I64, limit_w: F64) -> tuple[I64, F64]:
        """Those whose GPUs have moved, and their past as shares of their limits."""
        shares = self.in_order(columns) / limit_w[columns]
        tens = shares[:, 1].reshape(-1, 10, len(columns)).mean(axis=1)
        moved = np.ptp(np.vstack([tens, shares[-1, 1]]), axis=0) > _MOVED
        return (columns, shares) if moved.all() else (columns[moved], shares[:, :, moved])

    def unshown_w(self) -> F64 | None:
        """What each meter's last reading and its 7 s mean lack. None if all are prompt."""
        if not len(late := np.flatnonzero(self._kind >= _PROMPT)):
            return None
        gpus_w, kind = self.in_order(late)[:, 1].T, self._kind[late]
        first, stop = _spans(kind, WINDOW_S)
        energy_j = _energy(gpus_w)
        shown_w = np.take_along_axis(energy_j, stop, 1) - np.take_along_axis(energy_j, first, 1)
        lacking_w = gpus_w[:, -WINDOW_S:] - shown_w / _SPAN_S[kind, None]
        unshown_w = np.zeros((2, len(self._kind)))
        unshown_w[:, late] = self._gain[late] * [lacking_w[:, -1], lacking_w.mean(axis=1)]
        return np.nan_to_num(unshown_w)

    def in_order(self, columns: I64, seconds: int = _ROWS) -> F64:
        """The last seconds × (meter, GPUs) × these devices, from the oldest second on."""
        rows = (np.arange(-seconds, 0) + (self._last or 0) + 1) % _ROWS
        if seconds < _ROWS:
            return self._past_w[rows].take(columns, axis=2).astype(np.float64)
        return self._past_w.take(columns, axis=2)[rows].astype(np.float64)

    def _fit(self, columns: I64, meter: F64, gpus: F64) -> None:
        """Least squares with a gain and an offset, for every lag. The series are a row each."""
        read = meter.take(_FIT_READ, axis=1)
        read -= read.mean(axis=2, keepdims=True)
        both, spread = _moments(gpus - gpus[:, -1:], read)
        both += _GAIN_FIRMNESS
        spread += _GAIN_FIRMNESS
        gain = np.clip(both / spread, *_GAIN_RANGE)
        unfitted = np.vecdot(read, read)[:, _READ_OF] + _GAIN_FIRMNESS
        # Of two that fit alike, the shorter lag wins.
        error = (unfitted - 2 * gain * both + gain**2 * spread + 1e-9) * (1 + _LAG_S / 200)
        error[:, :_PROMPT] = error[:, :_PROMPT].min(axis=1, keepdims=True)

        rows, kind, best = np.arange(len(columns)), self._kind[columns], error.argmin(axis=1)
        now, least = error[rows, kind], error[rows, best]
        is_better = np.where(
            kind < _PROMPT,
            (least < _TO_LEAVE_PROMPT * now) & (now - least > _CLEAR_MISS**2),
            least < _TO_CHANGE * now,
        )
        self._kind[columns] = kind = np.where(is_better, best, kind)
        self._gain[columns] = gain[rows, kind]


def _moments(gpus: F64, read: F64) -> tuple[F64, F64]:
    """Devices × lags, of what a meter would have shown: its product with `read`, and its spread.

    What it shows is a difference of two stretches of the GPUs' energy. So each stretch is worked
    on once, and no lag's series is ever made.
    """
    energy = _energy(gpus)
    # The last row of `read` is the meter as it is. The rows before it are for meters that lead.
    along = np.vecdot(sliding_window_view(energy, _FITTED_S, axis=1), read[:, -1:])
    both = (along[:, _FIT_STOP] - along[:, _FIT_FIRST]) / _SPAN_S
    # Those are the first lags, and each shows the GPUs' last seconds as they are.
    leads = len(_LEADS_S) - 1
    both[:, :leads] = np.vecdot(gpus[:, None, -_FITTED_S:], read[:, :leads])

    # The spread is the sum of squares, less the square of the sum over the count.
    sums = _fitted_sums(energy)
    total = sums[:, _FIT_STOP] - sums[:, _FIT_FIRST]
    moving = energy.take(_MOVING_STOP, axis=1) - energy.take(_MOVING_FIRST, axis=1)
    squares = _fitted_sums(moving * moving)[:, _FIT_MOVING]
    return both, (squares - total * total / _FITTED_S) / _SPAN_S**2


def _fitted_sums(values: F64) -> F64:
    """Of each row, over the fitted span from each of its places on."""
    running = _energy(values)
    return running[:, _FITTED_S:] - running[:, :-_FITTED_S]


def _energy(power: F64) -> F64:
    """Of each row, before each second."""
    energy = np.zeros((len(power), power.shape[1] + 1))
    np.cumsum(power, axis=1, out=energy[:, 1:])
    return energy


def _spans(kinds: I64, seconds: int) -> tuple[I64, I64]:
    """Kinds × the last so many seconds: from and until which second a meter then shows the mean."""
    stop = np.arange(_ROWS - seconds, _ROWS) + 1 - np.maximum(_DELAY_S[kinds, None], 0)
    return stop - _SPAN_S[kinds, None], stop


_FIT_FIRST, _FIT_STOP = (each[:, 0] for each in _spans(np.arange(len(_DELAY_S)), _FITTED_S))
"""For each lag, in the first of the fitted seconds."""
# A span and a second are packed into one number, so that lags share the pairs that they both need.
_MOVING, _MOVING_OF = np.unique(
    (_SPAN_S * 2 * _ROWS + _FIT_STOP)[:, None] + np.arange(_FITTED_S), return_inverse=True
)
_MOVING_STOP, _FIT_MOVING = _MOVING % (2 * _ROWS), _MOVING_OF.reshape(-1, _FITTED_S)[:, 0]
_MOVING_FIRST = _MOVING_STOP - _MOVING // (2 * _ROWS)
"""Every moving sum that some lag needs, by span and then by second, and where each lag's begin."""
_LEADS_S, _READ_OF = np.unique(np.minimum(_DELAY_S, 0), return_inverse=True)
_FIT_READ = np.arange(_ROWS - _FITTED_S, _ROWS) + _LEADS_S[:, None]
"""A meter that leads has readings which the GPUs cannot answer yet, and those are left out."""
