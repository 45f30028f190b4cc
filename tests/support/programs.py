"""Real Prometheus, Alertmanager and Gitea servers on free loopback ports. They connect to nothing else."""

import json
import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import httpx
import yaml

from tests.support.servers import free_port, ram_directory, require_program
from tests.support.site import Site
from tests.support.waiting import eventually


class Program:
    """A server with a folder of its own. `api` is an HTTP client for it."""

    name: str
    ready_path = "/-/ready"

    def __enter__(self):
        self.executable = require_program(self.name)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        with ExitStack() as stack:
            self.stack = stack
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ram_directory())))
            self.options = {"cwd": self.folder, "env": {"PATH": os.environ["PATH"], "HOME": str(self.folder)}}
            self.api = stack.enter_context(httpx.Client(base_url=self.url, trust_env=False, timeout=60))
            log = stack.enter_context((self.folder / "output").open("w"))
            command = [self.executable, *self.configure()]
            self.process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, **self.options))
            stack.callback(self.process.kill)
            eventually(self._is_ready)
            self.populate()
            self.stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self.stack.close()

    def configure(self):
        """Write the settings, and return the program's arguments."""
        raise NotImplementedError

    def populate(self):
        """Add what must be made through the running server."""

    def request(self, method, path, **options):
        response = self.api.request(method, path, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def _is_ready(self):
        assert self.process.poll() is None, (self.folder / "output").read_text()
        try:
            return self.api.get(self.ready_path).is_success
        except httpx.TransportError:
            return False


class Alertmanager(Program):
    name = "prometheus-alertmanager"

    def __init__(self, *webhooks):
        """Each of `webhooks` is an entry of a receiver's `webhook_configs`."""
        self.webhooks = list(webhooks)

    def configure(self):
        route = {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
        settings = {"route": route, "receivers": [{"name": "test", "webhook_configs": self.webhooks}]}
        (self.folder / "settings.yml").write_text(yaml.safe_dump(settings))
        return [
            "--config.file=settings.yml",
            "--storage.path=data",
            f"--web.listen-address=127.0.0.1:{self.port}",
            f"--web.external-url={self.url}",
            "--cluster.listen-address=",
        ]


class Prometheus(Program):
    """Scrapes the gauge `disk_free`. Below 100, `DiskFull` fires at once, and `DiskFilling` is pending for an hour."""

    name = "prometheus"

    def __init__(self, alertmanager=None):
        self.alertmanagers = [f"127.0.0.1:{alertmanager.port}"] if alertmanager else []

    def configure(self):
        self.target = self.stack.enter_context(Site())
        self.target.serve("/metrics", "")
        rule = {
            "expr": "disk_free < 100",
            "labels": {"severity": "critical"},
            "annotations": {"summary": "{{ $labels.host }} has {{ $value }} GB left"},
        }
        rules = [{"alert": "DiskFull"} | rule, {"alert": "DiskFilling", "for": "1h"} | rule]
        settings = {
            "global": {"scrape_interval": "300ms", "evaluation_interval": "300ms"},
            "rule_files": ["rules.yml"],
            "scrape_configs": [
                {"job_name": "disks", "static_configs": [{"targets": [f"127.0.0.1:{self.target.server_port}"]}]}
            ],
            "alerting": {"alertmanagers": [{"static_configs": [{"targets": self.alertmanagers}]}]},
        }
        (self.folder / "rules.yml").write_text(yaml.safe_dump({"groups": [{"name": "disks", "rules": rules}]}))
        (self.folder / "settings.yml").write_text(yaml.safe_dump(settings))
        return [
            "--config.file=settings.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{self.port}",
            f"--web.external-url={self.url}",
        ]

    def set_disk_free(self, **by_host):
        """Change the gauge, and wait until Prometheus has read it and its alerts agree."""
        lines = "".join(f"disk_free{{host={json.dumps(host)}}} {free}\n" for host, free in by_host.items())
        self.target.serve("/metrics", lines, headers={"Content-Type": "text/plain; version=0.0.4"})
        eventually(lambda: self._disk_free() == by_host)
        eventually(lambda: self._firing() == {host: free for host, free in by_host.items() if free < 100})

    def _disk_free(self):
        samples = self.request("GET", "/api/v1/query?query=disk_free")["data"]["result"]
        return {sample["metric"]["host"]: float(sample["value"][1]) for sample in samples}

    def _firing(self):
        alerts = self.request("GET", "/api/v1/alerts")["data"]["alerts"]
        return {alert["labels"]["host"]: float(alert["value"]) for alert in alerts if alert["state"] == "firing"}


GITEA_SETTINGS = """
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[service]
DISABLE_REGISTRATION = true
[cron.update_checker]
ENABLED = false
[federation]
ENABLED = false
[picture]
DISABLE_GRAVATAR = true
ENABLE_FEDERATED_AVATAR = false
[openid]
ENABLE_OPENID_SIGNIN = false
[oauth2]
ENABLED = false
[actions]
ENABLED = false
[mirror]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[log]
LEVEL = Warn
"""


class Gitea(Program):
    """Has one user. `api` is signed in as that user, and `read_token` and `write_token` reach only issues."""

    name = "gitea"
    ready_path = "/api/healthz"
    user = "acme"
    password = "correct-horse-battery"

    def configure(self):
        (self.folder / "app.ini").write_text(GITEA_SETTINGS.format(port=self.port))
        if os.geteuid() == 0:  # it refuses to run as root
            self.options["user"] = "nobody"
            for path in (self.folder, self.folder / "app.ini"):
                shutil.chown(path, "nobody")
        self.arguments = ["--work-path", self.folder, "--config", self.folder / "app.ini"]
        return [*self.arguments, "web"]

    def populate(self):
        account = ["--username", self.user, "--password", self.password, "--email", "acme@example.com"]
        create = [self.executable, *self.arguments, "admin", "user", "create", *account, "--must-change-password=false"]
        subprocess.run(create, check=True, capture_output=True, **self.options)
        self.api.auth = self.user, self.password
        self.read_token = self.new_token("read:issue")
        self.write_token = self.new_token("write:issue")

    def new_token(self, *scopes):
        token = {"name": " ".join(scopes), "scopes": scopes}
        return self.request("POST", f"/api/v1/users/{self.user}/tokens", json=token)["sha1"]

    def new_repository(self, name):
        """Create a private repository, and return the API's path to it."""
        self.request("POST", "/api/v1/user/repos", json={"name": name, "private": True})
        return f"/api/v1/repos/{self.user}/{name}"
