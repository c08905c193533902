"""The parts of the deployment file that say how ports are read and switched off."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from wattkeep.model.units import PositiveSeconds
from wattkeep.model.validation import Name, Schema
from wattkeep.schema.deployment.http_access import HttpAccess
from wattkeep.schema.references import PlainUrl


class InfinibandTools(Schema):
    prefix: tuple[Name, ...] = ()
    """Words to put before each tool of infiniband-diags, like `[sudo, -n]`."""
    adapter: Name | None = None
    """Which of this host's to go through, like `mlx5_0`. Unset, the first that is active."""

    def command(self, tool: str, *arguments: str) -> list[str]:
        return [*self.prefix, tool, *(("--Ca", self.adapter) if self.adapter else ()), *arguments]


class InfinibandConfig(InfinibandTools):
    counters: Literal["ibqueryerrors", "perfquery"] = "ibqueryerrors"
    interval_s: PositiveSeconds = Field(10.0, ge=0.2, le=3600)
    timeout_s: PositiveSeconds = Field(60.0, le=600)


class UfmConfig(HttpAccess):
    url: PlainUrl
    """Up to and with the root of its REST API, like `https://ufm/ufmRest`."""


class PortAgentConfig(Schema):
    ibportstate: InfinibandTools | None = None
    ufm: UfmConfig | None = None
    command: Annotated[tuple[Name, ...], Field(min_length=1)] | None = None
    """Is given three more words: `query`, `disable` or `enable`, a switch, and its port."""
    host: Name | None = None
    """This machine, as the fabric names it. None of its cables is taken out."""
    ledger: Name = "ports-taken-out.json"
    timeout_s: PositiveSeconds = Field(20.0, le=600)
    refresh_s: PositiveSeconds = Field(10.0, ge=0.2, le=3600)
    """How often ports that are out are read back."""
    hold_s: PositiveSeconds = 600.0
    """With no command for this long, all ports are put back."""

    @model_validator(mode="after")
    def _one_actuator(self) -> Self:
        if sum(each is not None for each in (self.ibportstate, self.ufm, self.command)) != 1:
            raise ValueError("give one of `ibportstate: {}`, `ufm` and `command`")
        return self
