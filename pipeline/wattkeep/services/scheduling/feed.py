"""Follows the job commands of a site."""

from wattkeep.model.messages.commands import JobCommand
from wattkeep.model.topology.room_layout import RoomLayout
from wattkeep.services.command_feed import CommandFeed, CommandSource
from wattkeep.wire.signing import TrustedKeys

_SILENCE = "no job command comes; is the site running, with scheduling.enabled?"


class JobFeed(CommandFeed[JobCommand]):
    def __init__(self, layout: RoomLayout, source: CommandSource, keys: TrustedKeys | None) -> None:
        super().__init__(JobCommand, layout.site, source, keys, _SILENCE)
        self._shape = layout.digest, len(layout.names), len(layout.racks)

    def _fits(self, command: JobCommand) -> bool:
        return self._shape == (command.layout, len(command.room_w), len(command.closed_by))
