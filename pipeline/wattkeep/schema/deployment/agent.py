"""The `agent` section of the deployment file."""

from typing import Annotated, Literal, Self
from urllib.parse import quote

from pydantic import AfterValidator, Field, model_validator

from wattkeep.model.job_socket import DEFAULT_SOCKET
from wattkeep.model.units import PositiveSeconds
from wattkeep.model.validation import Name, Schema
from wattkeep.schema.deployment.ports import PortAgentConfig
from wattkeep.schema.host_ranges import count_hosts
from wattkeep.schema.references import Url, Variable

_HOST = "{host}"


def _host_range(text: str) -> str:
    if not count_hosts(text):
        raise ValueError('this names no host; write it like gpu01 or "gpu[01-18]"')
    return text


def _bmc_url(url: str) -> str:
    if "@" in url or "?" in url:
        raise ValueError("the URL may hold no password or query; use password_env or password_file")
    if {"{", "}"} & set(url.replace(_HOST, "")):
        raise ValueError(f"only {_HOST} can stand in braces")
    return url.rstrip("/")


class BmcAccess(Schema):
    """What is unset in an entry comes from `agent.defaults`."""

    user: Name | None = None
    password_env: Variable | None = None
    password_file: Name | None = None
    ca_file: Name | None = None
    """Unset, the system's authorities are trusted."""
    verify_tls: bool | None = None
    """False sends the password to whoever answers. Plain HTTP needs it too."""
    timeout_s: PositiveSeconds | None = Field(None, le=600)

    @model_validator(mode="after")
    def _one_way_to_verify(self) -> Self:
        if self.ca_file and self.verify_tls is False:
            raise ValueError("give ca_file or `verify_tls: false`, not both")
        return self


class BmcConfig(BmcAccess):
    host: Annotated[Name, AfterValidator(_host_range)]
    url: Annotated[Url, AfterValidator(_bmc_url)]

    @model_validator(mode="after")
    def _a_url_for_each(self) -> Self:
        if count_hosts(self.host) > 1 and _HOST not in self.url:
            raise ValueError(f'several hosts need a URL each; write it like "https://{_HOST}-bmc"')
        return self

    def url_of(self, host: str) -> str:
        return self.url.replace(_HOST, quote(host, safe=""))


class AgentConfig(Schema):
    bmcs: tuple[BmcConfig, ...] = ()
    """With none, the agent serves the GPUs of its own host."""
    library: Literal["nvml", "amdsmi"] | None = None
    """For those GPUs. Unset, it is amdsmi where that is installed and NVIDIA's driver is not."""
    defaults: BmcAccess = BmcAccess()
    interval_s: PositiveSeconds = Field(1.0, ge=0.05, le=60)
    """How often each GPU is read."""
    stop_s: PositiveSeconds = Field(15.0, le=600)
    """How long a stopping agent tries to reach the safe limits."""
    lock_folder: Name = "/run/wattkeep"
    job_socket: Name | None = DEFAULT_SOCKET
    """Where its host's training jobs take floors and report progress. `null` turns that off."""
    sysfs: Name | None = "/sys"
    """Where an agent reads its own host's InfiniBand and RoCE ports. With `null` it reads none."""
    ports: PortAgentConfig | None = None
    slurm_signal: Literal["URG", "USR1", "USR2", "TERM", "INT", "HUP"] = "URG"
    """Warns a Slurm job that it will be stopped. Any but `URG` ends a process that does not catch
    it."""
