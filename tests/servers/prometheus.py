"""A real Prometheus, filled with given samples."""

import subprocess
from contextlib import contextmanager

from tests.servers.kafka_certificates import write_certificates
from tests.servers.programs import HOST, find_program, free_ports, running
from tests.support.outside import require

USER, PASSWORD = "reader", "open-sesame"
_BCRYPT = "$2b$04$zeYB2iJUb5jckMKRqW36OeaRut8WSHffhUFAF78nK3ps0sLEmVFRi"


@contextmanager
def prometheus_with(folder, open_metrics, *flags, secured=False):
    """Gives its URL. A secured one wants USER and PASSWORD, under `ca.pem` in the folder."""
    require(find_program("prometheus"), "install prometheus")
    (folder / "samples.txt").write_text(open_metrics + "# EOF\n")
    fill = ["promtool", "tsdb", "create-blocks-from", "openmetrics", "--max-block-duration=999h"]
    subprocess.run([*fill, "samples.txt", "data"], cwd=folder, check=True, capture_output=True)
    (folder / "prometheus.yml").write_text("{}\n")
    (port,) = free_ports(1)
    command = [
        *("prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"),
        *(f"--web.listen-address={HOST}:{port}", "--storage.tsdb.retention.time=100y", *flags),
    ]
    if secured:
        write_certificates(folder)
        (folder / "web.yml").write_text(
            "tls_server_config: {cert_file: broker.pem, key_file: broker.pem}\n"
            f"basic_auth_users: {{{USER}: '{_BCRYPT}'}}\n"
        )
        command.append("--web.config.file=web.yml")
    with running(command, folder / "log", cwd=folder) as server:
        server.wait_for_output("Server is ready")
        yield f"http{'s' * secured}://{HOST}:{port}"
