"""The live check of the sources of jobs: each is asked once."""

from contextlib import suppress

from wattkeep.ingest.inventory.jobs import unknown_places
from wattkeep.ingest.sources.live.intake import Intake
from wattkeep.model.errors import InputError
from wattkeep.model.topology.site import Site
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.schema.settings import Settings
from wattkeep.services.gateway.jobs import JobSource
from wattkeep.services.preflight.report import Report


async def check_job_sources(deployment: Deployment, site: Site, settings: Settings) -> Report:
    """It only warns, since `check` may run where the gateway's programs and tokens are not."""
    report, place = Report({"listed": None}), deployment.document.place(("gateway", "jobs"))
    intake = Intake(site, deployment.gateway, settings.sensors)
    try:
        source = JobSource(deployment)
        await source.start(intake)
    except InputError as error:
        report.warn("jobs", str(error))
        return report
    records = intake.jobs.records
    report.figures["listed"] = None if records is None else len(records)
    for message in (
        *(x.summary for x in intake.jobs.trouble),
        *unknown_places(site, records or ()),
    ):
        report.warn(place, message)
    with suppress(InputError):
        if deployment.gateway.jobs.scheduler and await source.commands.slurm_keeps_jobs_private():
            report.warn(
                place,
                "Slurm has PrivateData=jobs, so it lists other users' jobs only to an operator; "
                "make sure that the gateway's user is one",
            )
    return report
