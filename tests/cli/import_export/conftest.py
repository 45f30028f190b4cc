import json

import pytest

from tests.support.system import CONFIG


class ImportExportHarness:
    """Runs import and export in a home where Watchgate is not running."""

    def __init__(self, watchgate, folder, monkeypatch):
        self.run = watchgate
        self.folder = folder
        self._monkeypatch = monkeypatch
        monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-unused")
        self.use_home("home")

    def use_home(self, name, storage=None):
        self.home = self.folder / name
        self.home.mkdir(exist_ok=True)
        (self.home / "watchgate.toml").write_text(
            CONFIG.format(site="https://shop.example", slack="https://chat.example")
        )
        for variable, value in {"WATCHGATE_HOME": str(self.home), **(storage.environment() if storage else {})}.items():
            self._monkeypatch.setenv(variable, value)

    def import_file(self, content, *options):
        file = self.folder / "file"
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return self.run("import", file, *(options or ("--user", "U01", "--channel", "C01")))

    def exported(self):
        return [json.loads(line) for line in self.run("export").out.splitlines()]

    def sentences(self):
        """Return the exported sentences, without the default schedule and time zone."""
        return [line["sentence"].replace(" every hour", "").replace(" UTC", "") for line in self.exported()]


@pytest.fixture
def importer(watchgate, tmp_path, monkeypatch):
    return ImportExportHarness(watchgate, tmp_path, monkeypatch)
