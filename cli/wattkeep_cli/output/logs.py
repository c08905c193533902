"""How a long-running command logs: as text for a person, or as JSON lines for a collector."""

import json
import logging
from datetime import UTC, datetime

from wattkeep_cli.options import LogStyle


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        is_news = record.levelno <= logging.INFO
        return record.message if is_news else f"{record.levelname}: {record.message}"


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        line = {
            "time": time.replace("+00:00", "Z"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": record.getMessage(),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_as(style: LogStyle) -> None:
    for package in ("wattkeep", "wattkeep_cli", "wattkeep_sinks"):
        logging.getLogger(package).setLevel(logging.INFO)
    for handler in logging.getLogger().handlers:
        handler.setFormatter(_Json() if style is LogStyle.JSON else _Text())
    logging.captureWarnings(True)


def logs_json() -> bool:
    return any(isinstance(each.formatter, _Json) for each in logging.getLogger().handlers)
