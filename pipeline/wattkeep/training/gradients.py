"""The way in to gradient compression, which imports PyTorch only when it is called."""

from typing import TYPE_CHECKING, Any

from wattkeep.model.errors import InputError

if TYPE_CHECKING:
    from wattkeep.training.gradient_hook import GradientHook


def compress_gradients(
    model: Any, *, keep: float = 0.02, bits: int = 8, max_age_ms: float = 10.0, scaler: Any = None
) -> "GradientHook":
    """Have a DDP `model` send the largest share `keep` of its gradients, at `bits` each.

    Every rank must give the same `keep` and `bits`. `scaler` is the job's GradScaler, if it has
    one. Raises InputError.
    """
    from wattkeep.planning.gradients.codec import Compression
    from wattkeep.training.gradient_hook import GradientHook

    if not max_age_ms > 0:
        raise InputError(f"max_age_ms: {max_age_ms!r} is not valid; give milliseconds, above 0")
    return GradientHook(model, Compression(keep, bits), max_age_ms, scaler)
