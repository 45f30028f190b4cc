"""The examples in the contributors' guide work when they are added to the project exactly as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]
PACKAGES = ("bot", "cli", "gate", "playground", "shared", "worker", "tests/support")

# A paragraph that begins with a file's path, and the block of code after it.
LISTING = re.compile(r"(?ms)^`([\w/]+\.py)`(?:(?!\n\n).)*\n\n```(python|diff)\n(.*?)^```")


class Example:
    def __init__(self, page, project):
        self.project = project
        self.listings = LISTING.findall((ROOT / "docs/contributing" / page).read_text("utf-8"))
        for package in PACKAGES:
            shutil.copytree(ROOT / package, project / package)
        for file in ("pyproject.toml", "tests/__init__.py", "tests/conftest.py"):
            shutil.copy(ROOT / file, project / file)

    def write_files(self):
        for path, language, code in self.listings:
            if language == "python":
                assert not (self.project / path).exists()
                (self.project / path).parent.mkdir(parents=True, exist_ok=True)
                (self.project / path).write_text(code, "utf-8")

    def apply_diff(self):
        [(path, diff)] = [(path, code) for path, language, code in self.listings if language == "diff"]
        text = (self.project / path).read_text("utf-8")
        for hunk in diff.split("@@\n"):
            old, new = ("".join(line[1:] for line in hunk.splitlines(True) if line[0] != sign) for sign in "+-")
            assert old in text
            text = text.replace(old, new)
        (self.project / path).write_text(text, "utf-8")

    def run_test(self):
        [path] = [path for path, _, _ in self.listings if path.startswith("tests/")]
        environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "-p", "pytest_timeout", path]
        return subprocess.run(command, cwd=self.project, env=environment, capture_output=True, text=True).stdout


def test_the_example_integration_works(tmp_path):
    example = Example("adding-an-integration.md", tmp_path)
    example.write_files()
    without_registry_line = example.run_test()
    assert "1 failed" in without_registry_line
    assert "'helpdesk' found using 'kind' does not match" in without_registry_line

    example.apply_diff()
    assert "1 passed" in example.run_test()


def test_the_example_source_works(tmp_path):
    example = Example("adding-a-source.md", tmp_path)
    example.write_files()
    without_registry_line = example.run_test()
    assert "1 failed" in without_registry_line
    assert "== '2 files'" in without_registry_line

    example.apply_diff()
    assert "1 passed" in example.run_test()
