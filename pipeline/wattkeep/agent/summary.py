"""What an agent has done, for its last line."""

from collections import Counter
from dataclasses import dataclass, field

from wattkeep.model.errors import RunError


@dataclass
class Summary:
    gpus: int = 0
    enforced_gpus: int = 0
    commands: int = 0
    refused: Counter[str] = field(default_factory=Counter)
    """Commands and job assignments, by the reason for refusing them."""
    writes: int = 0
    overcome: int = 0
    """What writes met and got past, such as a stale ETag."""
    problems: Counter[str] = field(default_factory=Counter)
    """How often each kind began."""
    telemetry_dropped: int = 0
    limits_w: dict[str, float | None] = field(default_factory=dict)
    """Of each enforced GPU, as last read."""
    unsafe: list[str] = field(default_factory=list)
    """The enforced GPUs that were not seen at their safe limit at the end."""

    def text(self) -> str:
        return (
            f"Enforced on {self.enforced_gpus:,} of {self.gpus:,} GPUs. "
            f"Commands: {self.commands:,}; refused: {_counts(self.refused)}; "
            f"writes: {self.writes:,}; problems: {_counts(self.problems)}; "
            f"telemetry messages dropped: {self.telemetry_dropped:,}."
        )

    def must_be_safe(self) -> None:
        """Raises RunError."""
        if self.unsafe:
            raise RunError(
                f"{len(self.unsafe):,} of {self.enforced_gpus:,} GPUs are not known to be at their "
                f"safe limit, first {self.unsafe[0]}; mend what the log names, then run with "
                "--fall-back"
            )


def _counts(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "0"
