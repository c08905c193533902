"""The live check of InfluxDB: its token, its bucket and its clock."""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus

import aiohttp

from wattkeep.model.errors import InputError
from wattkeep.schema.deployment.file import InfluxConfig
from wattkeep.schema.deployment.loading import Deployment
from wattkeep.services.preflight.frames import skew_words
from wattkeep.services.preflight.report import Report, least_offset_s
from wattkeep_sinks.influx.probe import probe_influx

_ANSWER_S = 5.0
_SKEW_S = 1.0
_REMEDIES: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: "the token was refused; check influxdb.token_env or token_file",
    HTTPStatus.FORBIDDEN: "the token may not write to the bucket; grant it that",
    HTTPStatus.NOT_FOUND: (
        "no such bucket or organisation, or a version before 1.8; create it, or check influxdb.url"
    ),
}


async def check_influx(deployment: Deployment, config: InfluxConfig) -> Report:
    report, subject = Report(), f"InfluxDB at {config.url}"
    report.figures.update(
        url=config.url, bucket=config.bucket, version=None, writable=False, clock_ahead_s=None
    )
    try:
        status = await _ask(report, config, deployment.influx_token())
    except InputError as error:
        report.error(subject, str(error))
    except aiohttp.ClientSSLError:
        report.error(subject, "TLS failed; check the url's scheme, and the server's certificate")
    except (aiohttp.ClientError, OSError) as error:
        report.error(
            subject, f"no answer ({type(error).__name__}); start it, or check influxdb.url"
        )
    else:
        if status is None:
            report.warn(
                subject, f'the token may not list databases, so "{config.bucket}" is not checked'
            )
        elif status == HTTPStatus.NO_CONTENT:
            report.figures["writable"] = True
        else:
            other = f"a write gets HTTP {status}; check influxdb.url, and the server's log"
            report.error(subject, f'bucket "{config.bucket}": {_REMEDIES.get(status, other)}')
    if bounds_s := report.figures["clock_ahead_s"]:
        ahead_s = least_offset_s(*bounds_s)
        if abs(ahead_s) > _SKEW_S:
            words = f"InfluxDB's is {skew_words(ahead_s)} this machine's; run NTP on both"
            report.warn("clocks", words)
    return report


async def _ask(report: Report, config: InfluxConfig, token: str) -> int | None:
    began_s = time.time()
    probe = await probe_influx(config, token, _ANSWER_S)
    report.figures["version"] = probe.version
    with suppress(ValueError):
        # The header is cut to a whole second.
        dated_s = parsedate_to_datetime(probe.date).timestamp()
        report.figures["clock_ahead_s"] = [dated_s - time.time(), dated_s + 1 - began_s]
    return probe.status
