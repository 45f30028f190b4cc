"""Watchgate works when it is installed outside the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.gate import APPROVER
from tests.support.system import running_system

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def relative_files(folder):
    paths = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".pyc")
    return {str(file.relative_to(folder)) for file in paths}


def test_an_installed_wheel_makes_an_approved_call(tmp_path):
    uv("build", "--wheel", "--out-dir", tmp_path, ROOT)
    venv = tmp_path / "venv"
    home = tmp_path / "home"
    uv("venv", "--python", sys.executable, venv)
    uv("pip", "install", "--python", venv, "--constraints", ROOT / "requirements.lock", *tmp_path.glob("*.whl"))
    home.mkdir()
    with running_system(home, program=venv / "bin/watchgate") as system:
        slack_channel = system.new_channel()
        system.slack.press(APPROVER, slack_channel.watch_until_proposed(), "approve")
        slack_channel.card(saying="Done")
        assert len(slack_channel.orders()) == 1
    assert list(venv.glob("lib/*/site-packages/playground/**/*.html"))


def test_an_install_from_git_has_every_file_of_the_packages(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    uv("pip", "install", "--python", sys.executable, "--no-deps", "--target", tmp_path, f"git+{ROOT.as_uri()}")
    listing = ["git", "ls-tree", "-r", "--name-only", "HEAD", "bot", "cli", "gate", "playground", "shared", "worker"]
    committed = subprocess.check_output(listing, cwd=ROOT, text=True).split()
    assert {*committed, "bin/watchgate"} - relative_files(tmp_path) == set()
