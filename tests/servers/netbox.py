"""A real NetBox, on PostgreSQL and Redis from conda-forge.

Its first start installs and migrates it, which takes ten minutes. That is kept in `.cache/netbox`.
"""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.servers.programs import HOST, find_program, free_ports, running
from tests.support.outside import ROOT

VERSION = "4.7.3"
HOME = ROOT / ".cache" / "netbox"
BIN = HOME / "env" / "bin"
_MIGRATED = HOME / f"migrated-{VERSION}.dump"
_CONFIGURATION = """
ALLOWED_HOSTS = ["{host}"]
DATABASES = {{"default": {{"NAME": "netbox", "USER": "netbox", "HOST": "{host}", "PORT": {sql}}}}}
REDIS = {{
    "tasks": {{"HOST": "{host}", "PORT": {redis}, "DATABASE": 0}},
    "caching": {{"HOST": "{host}", "PORT": {redis}, "DATABASE": 1}},
}}
SECRET_KEY = "only-for-tests-" * 4
API_TOKEN_PEPPERS = {{1: SECRET_KEY}}
CENSUS_REPORTING_ENABLED = COPILOT_ENABLED = False
RELEASE_CHECK_URL = None
ISOLATED_DEPLOYMENT = True
MAX_PAGE_SIZE = 20
"""
_NEW_TOKEN = """
from users.models import Token, User
token = Token(user=User.objects.create_superuser("tester"))
token.save()
print(token.get_auth_header_prefix().split()[-1] + token.token)
"""


@contextmanager
def real_netbox():
    """Gives the URL of an empty NetBox, a token for it, and a way to run code in its shell."""
    _install()
    sql, redis, web = free_ports(3)
    with TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        folder.chmod(0o777)
        (folder / "conf").mkdir()
        settings = _CONFIGURATION.format(host=HOST, sql=sql, redis=redis)
        (folder / "conf" / "configuration.py").write_text(settings)
        env = os.environ | {"NETBOX_ROOT": name, "PGHOST": HOST, "PGPORT": str(sql)}
        env |= {"PGUSER": "netbox"}

        def start(ready, program, *arguments, **options):
            command, log = [BIN / program, *arguments], folder / f"{program}.log"
            server = stack.enter_context(running(command, log, cwd=folder, env=env, **options))
            server.wait_for_output(ready)

        def shell(code):
            return _run("netbox", "shell", "--command", code, env=env)

        # PostgreSQL refuses to run as root.
        owner = {"user": "nobody"} if os.geteuid() == 0 else {}
        _run("initdb", "-A", "trust", "-E", "UTF8", "-U", "netbox", "sql", cwd=folder, **owner)
        listen = ("-h", HOST, "-p", sql, "-k", name)
        start("ready to accept", "postgres", "-D", "sql", "-F", *listen, **owner)
        start("Ready to accept", "redis-server", "--bind", HOST, "--port", redis, "--save", "")
        _run("createdb", "netbox", env=env)
        if _MIGRATED.exists():
            _run("pg_restore", "-d", "netbox", _MIGRATED, env=env)
        else:
            _run("netbox", "migrate", env=env)
            _run("pg_dump", "-Fc", "-f", folder / "dump", "netbox", env=env)
            shutil.move(folder / "dump", _MIGRATED)
        token = shell(_NEW_TOKEN).split()[-1]
        start("Booting worker", "gunicorn", "netbox.wsgi", "-t", "300", "-b", f"{HOST}:{web}")
        yield f"http://{HOST}:{web}", token, shell


def _install():
    if (BIN / "netbox").exists():
        return
    assert find_program("micromamba"), "install micromamba, which fetches PostgreSQL and Redis"
    packages = ("python=3.12", "pip", "postgresql", "redis-server")
    create = ["micromamba", "create", "-yq", "-p", BIN.parent, "-c", "conda-forge", *packages]
    subprocess.run(create, check=True)
    env = os.environ | {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    _run("pip", "install", "--quiet", f"netbox=={VERSION}", env=env)


def _run(program, *arguments, **options):
    done = subprocess.run([BIN / program, *arguments], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout
