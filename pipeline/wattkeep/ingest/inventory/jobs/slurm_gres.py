"""Slurm's ways to write GPUs: as counts among other resources, and as each node's devices."""

import math
import re

_COUNT = re.compile(
    r"(?:gres[/:])?(?P<kind>gpu|shard|mps)(?::(?P<type>(?![0-9]+(?:\(|$))[^:=(]+))?"
    r"(?:[:=](?P<count>[0-9]{1,9}))?(?:\((?P<detail>.*)\))?",
    re.IGNORECASE,
)
_ITEM = re.compile(r"(?:[^,(]|\([^()]*\))+")
_INDICES = re.compile(r"IDX:[0-9]{1,4}(?:-[0-9]{1,4})?(?:,[0-9]{1,4}(?:-[0-9]{1,4})?){0,255}")
_SHARES = re.compile(r"[0-9]+/[0-9]+(?:,[0-9]+/[0-9]+){0,255}")
"""A newer Slurm gives shards as `1/4,0/4`: what it holds of each GPU."""
_MIG_SLICE = re.compile(r"(?:^|_|c\.)([1-7])g\.[0-9]+gb")
SLICES_PER_GPU = 7


def gpu_count(resources: str) -> int | None:
    """How many GPUs they take up. None if they name none.

    `gres/gpu=8,gres/gpu:h100=8` is eight: the count with no type includes those with one. Slurm
    counts each MIG slice as a GPU, and here seven make one. Shards, or an MPS share, lie on one.
    """
    found = _matches(resources)
    gpus = [each for each in found if each["kind"].lower() == "gpu"]
    if not gpus:
        return int(any(map(_count, found))) if found else None
    total = sum(map(_count, [each for each in gpus if not each["type"]] or gpus))
    mig = [(_count(x), int(size[1])) for x in gpus if (size := _MIG_SLICE.search(x["type"] or ""))]
    slices = sum(count * size for count, size in mig)
    return max(total - sum(count for count, _ in mig), 0) + math.ceil(slices / SLICES_PER_GPU)


def has_mig(resources: str) -> bool:
    return any(_MIG_SLICE.search(each["type"] or "") for each in _matches(resources))


def gpu_indices(detail: str) -> tuple[int, ...] | None:
    """From one node's `gres_detail`, like `gpu:h100:2(IDX:3-4)`. None if it does not say."""
    indices: set[int] = set()
    for each in filter(_count, _matches(detail)):
        if _SHARES.fullmatch(listed := each["detail"] or ""):
            indices.update(i for i, x in enumerate(listed.split(",")) if not x.startswith("0/"))
            continue
        if not _INDICES.fullmatch(listed):
            return None
        for span in listed.removeprefix("IDX:").split(","):
            first, _, last = span.partition("-")
            indices.update(range(int(first), int(last or first) + 1))
    return tuple(sorted(indices))


def _matches(resources: str) -> list[re.Match[str]]:
    return [match for item in _ITEM.findall(resources) if (match := _COUNT.fullmatch(item))]


def _count(match: re.Match[str]) -> int:
    in_detail = re.fullmatch(r"CNT:([0-9]{1,9})", match["detail"] or "")
    return int(match["count"] or (in_detail[1] if in_detail else 1))
