"""Which rejects are worth a dead letter. One misnamed host sends the same fault every second."""

import re

_PERIOD_S = 60.0
_PER_REASON = 3
_PER_KIND = 50
_IN_ALL = 300
_PARTICULARS = re.compile(r"""\d+|"[^"]*"|'[^']*'""")


class RejectQuota:
    """In each minute: a few of one reason, more of one kind of reason, and a bound on all."""

    def __init__(self) -> None:
        self._period = -1.0
        self._letters = 0
        self._used: dict[tuple[str, str], int] = {}

    def admits(self, reason: str, now_s: float) -> bool:
        if now_s // _PERIOD_S != self._period:
            self._period, self._letters, self._used = now_s // _PERIOD_S, 0, {}
        if self._letters >= _IN_ALL:
            return False
        kind = _PARTICULARS.sub("", reason)
        quotas = {("reason", reason): _PER_REASON, ("kind", kind): _PER_KIND}
        if any(self._used.get(key, 0) >= most for key, most in quotas.items()):
            return False
        self._letters += 1
        self._used |= {key: self._used.get(key, 0) + 1 for key in quotas}
        return True
