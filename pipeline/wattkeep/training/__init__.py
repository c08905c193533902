"""Runs inside a PyTorch job: holds its GPU's power up while it waits, and compresses its gradients.

What this package exports is public, and `docs/guides/training.md` describes it. Importing it loads
only the standard library; PyTorch is first imported by a call.
"""

from wattkeep.training.gradients import compress_gradients
from wattkeep.training.job import FillStatus, TrainingJob, attach

__all__ = ["FillStatus", "TrainingJob", "attach", "compress_gradients"]
