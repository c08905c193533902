"""Logs in the layout of `nvidia-smi --query-gpu`."""

from datetime import UTC, datetime

from tests.ingest.traces import NOON


def stamp(seconds):
    moment = datetime.fromtimestamp(NOON + round(seconds, 3), UTC)
    return moment.strftime("%Y/%m/%d %H:%M:%S.%f")[:-3]


def log(gpus, rounds, period_s=1, header=True, units=True, index=True):
    """GPU n draws 100.25 + 50 n watts, and is read 2 ms after the one before it."""
    watts = " W" if units else ""
    rows = [["timestamp", "index", "name", "power.limit [W]", "power.draw [W]"]] * header
    rows += [
        [stamp(i * period_s + gpu / 500), gpu, "NVIDIA H100", f"700.00{watts}", f"{draw}{watts}"]
        for i in range(rounds)
        for gpu in range(gpus)
        for draw in [100.25 + 50 * gpu]
    ]
    return "".join(", ".join(map(str, row if index else row[:1] + row[2:])) + "\n" for row in rows)
