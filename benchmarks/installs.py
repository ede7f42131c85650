"""Installs the last commit as users would, in new environments, and evaluates a log there.

python -m benchmarks.installs --python=python3.11 --python=python3.14 -- --data=/path/log.csv --policy=logged

For each Python there are two environments: one from a built wheel, and one from `git+file://`. The second then gets
every extra that suits it. `pip check` and `acme-ext evaluate` run after each install.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXTRAS = "atari,dm_control,onnx,ray"


def main() -> None:
    """Prints a line for each install, and stops at the first that fails."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--python", action="append", required=True, help="An interpreter. Repeat the flag for each.")
    parser.add_argument("evaluate", nargs="+", help="The flags of `acme-ext evaluate`, with absolute paths.")
    flags = parser.parse_args()
    repository = f"git+{ROOT.as_uri()}"
    for python in flags.python:
        version = _run(ROOT, python, "-c", "import platform; print(platform.python_version())")
        extras = EXTRAS + (",reverb" if version.startswith("3.11.") else "")
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            for name in ("wheel", "git"):
                _run(folder, python, "-m", "venv", "--upgrade-deps", name)  # pip 23 refuses NAME @ git+file:///.
            _run(folder, "wheel/bin/pip", "wheel", "--no-deps", repository)
            for name, label, requirement in [
                ("wheel", "wheel", next(folder.glob("*.whl")).name),
                ("git", "git", f"acme-ext @ {repository}"),
                ("git", f"git [{extras}]", f"acme-ext[{extras}] @ {repository}"),
            ]:
                print(f"Python {version}, {label}: {_try(folder, name, requirement, flags.evaluate)}", flush=True)


def _try(folder: Path, environment: str, requirement: str, flags: list[str]) -> str:
    _run(folder, f"{environment}/bin/pip", "install", requirement)
    check, start = _run(folder, f"{environment}/bin/pip", "check"), time.monotonic()
    with tempfile.TemporaryDirectory() as out:
        _run(folder, f"{environment}/bin/acme-ext", "evaluate", *flags, f"--out={out}")
        config, results = (json.loads(Path(out, name).read_bytes()) for name in ("config.json", "results.json"))
    values = ", ".join(f"{policy['name']} {policy['value']:.2f}" for policy in results["policies"])
    return f"{check} TensorFlow {config['versions']['tensorflow']}: {values}, in {time.monotonic() - start:.0f} s"


def _run(folder: Path, *command: str) -> str:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout.strip()


if __name__ == "__main__":
    main()
