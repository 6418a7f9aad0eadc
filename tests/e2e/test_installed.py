"""The demo, from a package installed outside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*argv, **options):
    done = subprocess.run(list(map(str, argv)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


@pytest.mark.parametrize("source", ["wheel", "git URL"])
def test_the_demo_ends_published_with_a_record_that_verifies(tmp_path, source):
    package = f"git+file://{CHECKOUT}"
    if source == "wheel":
        run(UV, "build", "--wheel", "--out-dir", tmp_path, CHECKOUT)
        (package,) = tmp_path.glob("*.whl")
    venv, pins = tmp_path / "venv", CHECKOUT / "requirements.txt"
    run(UV, "venv", "--python", sys.executable, venv)
    run(UV, "pip", "install", "--python", venv, "--constraints", pins, package)

    outside = {"cwd": tmp_path, "env": {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}}
    done = run(venv / "bin/remit", "demo", "--json", **outside)
    demo = json.loads(done.stdout)
    assert demo["state"] == "published"
    assert "scripted" in done.stderr
    where = ("--trust", demo["trust"], "--repo", demo["repository"])
    run(venv / "bin/remit", "verify", demo["record"], *where, **outside)
