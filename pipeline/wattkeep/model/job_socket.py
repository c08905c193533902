"""What a training job and its host's agent tell each other: a line of JSON, and one in answer.

Jobs import this, so it uses only the standard library. Each side passes over keys that it lacks.
"""

from dataclasses import dataclass

DEFAULT_SOCKET = "/run/wattkeep-jobs/agent.sock"
LONGEST_LINE = 4096
EXCHANGE_S = 0.5


@dataclass(frozen=True, slots=True)
class JobNote:
    gpu: str
    """Its UUID, in lower case and with no prefix."""
    fault: str | None = None
    """Why it cannot fill, if it cannot."""
    held_w: float | None = None
    """What it has measured within a fill since its floor last rose."""
    step_s: float | None = None
    span_s: float = 0.0
    """Its mean step, and the time that this is the mean of. None while it takes no steps."""
    saved_at: int = 0
    """The Unix second in which its last checkpoint was done, or 0."""


@dataclass(frozen=True, slots=True)
class FloorOrder:
    floor_w: float | None = None
    """None from an agent in shadow, which leaves the job its own floor."""
    lease_s: float = 0.0
    lapse_s: float = 0.0
    """With no further order the floor stands for `lease_s`, and then falls to zero in this."""
    ramp_w_per_s: float | None = None
    """The site's rate for a job that ends."""
