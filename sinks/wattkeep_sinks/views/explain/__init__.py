"""Why a job was or was not capped, from a run's record alone."""
