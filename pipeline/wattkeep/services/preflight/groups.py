"""Whether each consumer group has members, and how far behind it is."""

from collections.abc import Mapping

from wattkeep.bus.kafka.survey import ClusterSurvey, GroupState
from wattkeep.bus.topics import FEEDS, STAGES, TopicPartition
from wattkeep.model.units import format_seconds
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.services.preflight.report import Report


async def check_groups(
    report: Report,
    survey: ClusterSurvey,
    deployment: Deployment,
    spans: Mapping[TopicPartition, range],
    flowing: bool,
    lease_s: float,
) -> None:
    """`flowing` says that frames are arriving now."""
    kafka = deployment.kafka
    names = {role: f"{kafka.prefix}.{role}" for role in (STAGES, *FEEDS)}
    needed = {STAGES: True, "history": deployment.influxdb, "hooks": deployment.receivers}
    found = await survey.groups(names.values())
    report.figures["groups"] = []
    for role, name in names.items():
        group = found.get(name)
        lag, lag_s = await _lag(survey, group, spans) if group and group.offsets else (None, None)
        members, state = (group.members, group.state) if group else (0, None)
        report.figures["groups"].append(
            {"name": name, "state": state, "members": members, "lag": lag, "lag_s": lag_s}
        )
        if not needed[role]:
            continue
        if not members:
            unseen = ", or grant Describe on the group" if group is None and kafka.sasl else ""
            remedy = f"start `wattkeep worker` with this file{unseen}"
            if role == STAGES and flowing:
                report.error(name, f"frames arrive and no worker reads them; {remedy}")
            else:
                report.warn(name, f"no member; {remedy}")
        # An offset may wait for the next snapshot, so that much lag is no backlog.
        elif lag_s is not None and lag_s > kafka.snapshot_s + lease_s:
            behind = f"{lag:,} records and {format_seconds(lag_s)} behind"
            if role == STAGES:
                report.error(name, f"{behind}, and a backlog sends no command; add workers")
            else:
                report.warn(name, f"{behind}; see the workers' log for the server that is slow")


async def _lag(
    survey: ClusterSurvey, group: GroupState, spans: Mapping[TopicPartition, range]
) -> tuple[int, float]:
    """The records that are not committed, and the longest time that they span in a partition."""
    unread = {
        tp: range(max(offset, spans[tp].start), spans[tp].stop)
        for tp, offset in group.offsets.items()
        if tp in spans
    }
    oldest = await survey.read({tp: span[:1] for tp, span in unread.items()})
    newest = await survey.read({tp: span[-1:] for tp, span in unread.items()})
    began_s = {each.tp: each.time_s for each in oldest}
    lags_s = (each.time_s - began_s.get(each.tp, each.time_s) for each in newest)
    return sum(map(len, unread.values())), max([0.0, *lags_s])
