"""The virtual environment in which every engine runs, ours too, so that all have the same numpy."""

import hashlib
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[3]


def python_with_peers() -> Path:
    """Made on first use, and again when the dependencies change."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    needs = (
        sys.version,
        str(ROOT),
        project["dependencies"],
        project["optional-dependencies"]["bench"],
    )
    folder = ROOT / ".cache" / f"peers-{hashlib.sha256(repr(needs).encode()).hexdigest()[:12]}"
    python, complete = folder / "bin" / "python", folder / "complete"
    if not complete.exists():
        print(f"Installing the peers in {folder}", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        install = [python, "-m", "pip", "install", "--quiet", "--editable", f"{ROOT}[bench]"]
        subprocess.run(install, check=True, stdout=sys.stderr)
        complete.touch()
    return python
