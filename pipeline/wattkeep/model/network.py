"""A multi-plane network: every GPU has a NIC, and every NIC one port on each plane."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from wattkeep.model.arrays import I64
from wattkeep.model.jobs import digest


@dataclass(frozen=True, eq=False)
class Network:
    """Links are numbered, not stored: a NIC's port on a plane is `nic × planes + plane`."""

    name: str
    planes: int
    port_gbps: float
    racks: tuple[str, ...]
    rack_nics: tuple[int, ...]

    @cached_property
    def first_nic(self) -> I64:
        """Of each rack, and then the number of NICs."""
        return np.cumsum([0, *self.rack_nics])

    @property
    def nics(self) -> int:
        return int(self.first_nic[-1])

    @property
    def ports(self) -> int:
        return self.nics * self.planes

    @cached_property
    def digest(self) -> int:
        return digest(repr((self.planes, self.racks, self.rack_nics)).encode())

    def _rack_number(self, nic: int) -> int:
        return int(np.searchsorted(self.first_nic, nic, side="right")) - 1

    def rack_of(self, nic: int) -> str:
        return self.racks[self._rack_number(nic)]

    def nic_name(self, nic: int) -> str:
        rack = self._rack_number(nic)
        return f"{self.racks[rack]}/nic{nic - self.first_nic[rack]}"

    def link_name(self, link: int) -> str:
        nic, plane = divmod(link, self.planes)
        return f"{self.nic_name(nic)}/plane{plane}"
