"""Runs inside a PyTorch training job, and holds its GPU's power up while the job waits.

What this package exports is public, and `docs/guides/training.md` describes it. Importing it loads
only the standard library; PyTorch is first imported by `attach`.
"""

from wattkeep.training.job import FillStatus, TrainingJob, attach

__all__ = ["FillStatus", "TrainingJob", "attach"]
