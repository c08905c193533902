"""Whether a file that ends without a line feed ends in the middle of a cell.

Many whole files lack the last line feed, so a cell counts as cut only when it is unlike those
above it in the way that a cut cell would be.
"""

import re
from collections import Counter

_DIGITS = re.compile(r"([0-9]{1,20})(.*)")


def name_is_cut(last: str, earlier: list[str]) -> bool:
    """A new name that is the start of one which has been reporting."""
    seen = Counter(earlier)
    return last not in seen and any(name.startswith(last) and seen[name] > 1 for name in seen)


def number_is_cut(last: str, earlier: list[str]) -> bool:
    """Shorter than all above it, and lacking their decimals or unit, or a fifth of their size."""
    if not last:
        return True
    above = [match for cell in earlier if (match := _DIGITS.fullmatch(cell))]
    own = _DIGITS.fullmatch(last)
    if not own or not above or len(last) >= min(len(match[0]) for match in above):
        return False
    tails = {len(match[2]) for match in above}
    if len(above) > 1 and len(tails) == 1 and len(own[2]) < min(tails):
        return True
    return not own[2] and 0 < 5 * int(own[1]) < min(int(match[1]) for match in above)
