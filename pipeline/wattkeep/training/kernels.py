"""The GPU's side of a fill, in Triton. The kernels touch only the buffers that they are given."""

# Triton reads these annotations, and only its own are allowed.
# mypy: allow-untyped-defs, allow-untyped-decorators

import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer

FILL_WARPS = 8
SMS_BOUND = tl.constexpr(1024)
"""An order is one word: the host's heartbeat times this, plus the SMs that are to fill."""
_ROWS, _COLUMNS, _DEPTH = tl.constexpr(128), tl.constexpr(256), tl.constexpr(64)
_PAIRS_PER_ROUND = tl.constexpr(32)
OPERAND_VALUES = (_ROWS.value + _COLUMNS.value) * _DEPTH.value


@triton.jit(do_not_specialize=["wait", "limit_us", "is_renewed", "serial"])
def fill(
    operands, sums, clocks, ended_wait, order, host_words, wait, limit_us, is_renewed, begun, serial
):
    """Multiply matrices, one program on each SM, for `limit_us` or until `wait` has ended.

    With `is_renewed`, each heartbeat of the host starts that time again. The programs that the
    order leaves out sleep. `host_words` holds the order, and the last wait that was given up.
    `serial` is written to `begun` at the start. A round takes some tens of microseconds.
    """
    program = tl.program_id(0)
    if program == 0:
        tl.store(begun, serial)
    row, column, depth = tl.arange(0, _ROWS), tl.arange(0, _COLUMNS), tl.arange(0, _DEPTH)
    # Loaded once: the fill then takes no memory bandwidth, and draws the same on any SM.
    left = tl.load(operands + row[:, None] * _DEPTH + depth[None, :])
    right = tl.load(operands + _ROWS * _DEPTH + depth[:, None] * _COLUMNS + column[None, :])
    opposite = -right
    total = tl.zeros((_ROWS, _COLUMNS), tl.float32)
    # All that steers the loop passes through a scalar atomic, which Triton has one thread do and
    # share. With plain loads, warps could see different values and leave the loop apart.
    tl.atomic_xchg(clocks + program, globaltimer(), sem="relaxed")
    now_ns = tl.atomic_xchg(clocks + program, globaltimer(), sem="relaxed")
    renewed_ns = now_ns
    last_order = 0
    while ((now_ns - renewed_ns) // 1000 < limit_us) & (_read(ended_wait) < wait):
        if program == 0:  # One program reads the host's memory for all, to spare the bus.
            tl.store(order, tl.load(host_words, volatile=True))
            tl.atomic_max(ended_wait, tl.load(host_words + 1, volatile=True), sem="relaxed")
        new_order = _read(order)
        renewed_ns = tl.where((is_renewed != 0) & (new_order != last_order), now_ns, renewed_ns)
        last_order = new_order
        if program < new_order % SMS_BOUND:
            # Power follows how many bits change, and a sum that grew large would stop changing.
            for _ in range(_PAIRS_PER_ROUND):
                total = tl.dot(left, opposite, tl.dot(left, right, total))
        else:
            tl.inline_asm_elementwise(
                "nanosleep.u32 20000; mov.u32 $0, 0;", "=r", [], tl.int32, is_pure=False, pack=1
            )
        now_ns = tl.atomic_xchg(clocks + program, globaltimer(), sem="relaxed")
    # Without a result, the compiler would remove the work.
    tl.store(sums + program, tl.sum(total))


@triton.jit(do_not_specialize=["wait"])
def end_wait(ended_wait, host_copy, wait):
    """Stop the fills of `wait` and of all before it, and tell the host."""
    tl.store(host_copy, tl.maximum(tl.atomic_max(ended_wait, wait), wait))


@triton.jit
def _read(word):
    return tl.atomic_add(word, 0, sem="relaxed")
