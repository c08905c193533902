"""HTTP's Retry-After header, which holds seconds or a date."""

from email.utils import parsedate_to_datetime

_LONGEST_S = 300.0


def retry_after_s(header: str | None, now_s: float) -> float:
    """Zero if it is absent or makes no sense, and never above five minutes."""
    if not header:
        return 0.0
    try:
        wait_s = (
            int(header) if header.isdecimal() else parsedate_to_datetime(header).timestamp() - now_s
        )
    except (ValueError, OverflowError):
        return 0.0
    return max(0.0, min(wait_s, _LONGEST_S))
