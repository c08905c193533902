"""How many of a GPU's multiprocessors (SMs) must fill to hold a power.

The model is a line: power = idle + span × effort, where effort is the share of SMs that fill.
The clock is left out: NVML's is 100 ms old, and the real one recovers as soon as a wait begins.

Both terms start as guesses from the GPU's highest limit, and each measurement moves them by
normalised least mean squares: a strong fill corrects mostly the span, and a weak one mostly the
idle power. A floor that is out of reach winds nothing up, since the line follows what was measured
and not what was wanted.
"""

_IDLE_SHARE = 0.19
_SPAN_SHARE = 2.4
"""An H100 at its full clock would draw 2.15 times its limit. A higher guess starts too weak."""
_GAIN = 0.7
"""The share of each error that is corrected. Under 1, so that a noisy reading is not obeyed."""
_EVEN_EFFORT = 0.05
"""The effort at which an error is blamed equally on both terms."""


class FillStrength:
    def __init__(self, all_sms: int, usable_sms: int, highest_limit_w: float) -> None:
        self._all_sms, self._usable_sms = all_sms, usable_sms
        self._idle_w = _IDLE_SHARE * highest_limit_w
        self._span_w = _SPAN_SHARE * highest_limit_w
        self._least_span_w = highest_limit_w / 4

    def sms_for(self, power_w: float) -> float:
        sms = (power_w - self._idle_w) / self._span_w * self._all_sms
        return min(max(sms, 0), self._usable_sms)

    def learn(self, sms: float, power_w: float) -> None:
        """Take in a power that was measured wholly within a fill."""
        effort = sms / self._all_sms
        error_w = power_w - self._idle_w - self._span_w * effort
        step_w = _GAIN * error_w / (_EVEN_EFFORT**2 + effort**2)
        self._idle_w += step_w * _EVEN_EFFORT**2
        self._span_w = max(self._span_w + step_w * effort, self._least_span_w)
