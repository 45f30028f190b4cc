"""Measures urlwatch and changedetection.io. Each has its own virtual environment and fetches only the origin's URLs."""

import json
import os
import re
import resource
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import httpx
import yaml
from uv import find_uv_bin

from benchmarks.measurements import cpu_seconds, expect_equal, wait_for
from benchmarks.origin import Origin
from tests.support.servers import free_port, is_listening

VERSIONS = {"urlwatch": "2.29", "changedetection.io": "0.60.10"}

Costs = dict[str, float]  # CPU milliseconds for a check, by its outcome

_OFFLINE_ENV = {
    "DISABLE_VERSION_CHECK": "true",
    "ALLOW_IANA_RESTRICTED_ADDRESSES": "true",
    "LLM_FEATURES_DISABLED": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LOGGER_LEVEL": "WARNING",
}
# Create the data store first, because changedetection.io's first start would add two watches of public sites.
_ADD_WATCHES_SCRIPT = """
import sys
from changedetectionio import __version__
from changedetectionio.store import ChangeDetectionStore
store = ChangeDetectionStore(datastore_path=".", include_default_watches=False, version_tag=__version__)
for url in sys.argv[1:]:
    store.add_watch(url=url)
"""


def install_peer(peer: str) -> Path:
    """Install the peer unless it is cached, and return its `bin` folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "watchgate-bench" / f"{peer}=={VERSIONS[peer]}"
    if not (folder / "bin" / peer).exists():
        for step in (
            ["venv", "--allow-existing", "--python", sys.executable, folder],
            ["pip", "install", "--compile-bytecode", "--python", folder, folder.name],
        ):
            subprocess.run([find_uv_bin(), "--quiet", *step], check=True)
    return folder / "bin"


def measure_urlwatch(origin: Origin, urls: list[str]) -> Costs:
    """Measure urlwatch. It is started for each pass, so the cost of starting is subtracted."""
    with TemporaryDirectory() as folder:
        command = [install_peer("urlwatch") / "urlwatch", "--urls", "urls.yaml", "--config", "config.yaml"]
        command += ["--cache", "cache.db", "--hooks", "hooks.py"]

        def measure_pass(urls: list[str], expected_kind: str | None) -> float:
            jobs = [{"url": url, "filter": [{"html2text": "re"}]} for url in urls]
            Path(folder, "urls.yaml").write_text(yaml.safe_dump_all(jobs))
            before = _finished_children_cpu()
            responses_before = origin.response_count()
            report = subprocess.check_output(command, cwd=folder, env=_environment(folder, origin), text=True)
            seconds = _finished_children_cpu() - before
            expect_equal(origin.response_count() - responses_before, len(urls), "urlwatch's requests")
            kinds = Counter(re.findall(r"^([A-Z]+): http", report, re.MULTILINE))
            expect_equal(kinds, Counter({expected_kind: len(urls)} if expected_kind else {}), "urlwatch's report")
            return seconds

        measure_pass(urls, "NEW")
        start = measure_pass(urls[:1], None)
        unchanged = median(measure_pass(urls, None) for _ in range(3))
        origin.change_pages()
        seconds = {"unchanged": unchanged, "changed": measure_pass(urls, "CHANGED")}
    return {outcome: 1000 * (total - start) / (len(urls) - 1) for outcome, total in seconds.items()}


def measure_changedetection(origin: Origin, urls: list[str]) -> Costs:
    """Measure changedetection.io, which runs throughout and has no notifications configured."""
    responses_before = origin.response_count()
    with _run_changedetection(origin, urls) as (pid, api):

        def wait_for_pass(responses_before: int) -> None:
            wait_for(
                lambda: origin.response_count() >= responses_before + len(urls), "changedetection.io's requests", 1200
            )
            wait_for(lambda: _is_idle(pid), "changedetection.io to become idle")

        def measure_pass(changed: int) -> float:
            before = cpu_seconds(pid)
            responses_before = origin.response_count()
            api.get("/watch?recheck_all=1").raise_for_status()
            wait_for_pass(responses_before)
            seconds = cpu_seconds(pid) - before
            watches = api.get("/watch").json().values()
            expect_equal(origin.response_count() - responses_before, len(urls), "changedetection.io's requests")
            errors = [watch["last_error"] for watch in watches if watch["last_error"]]
            expect_equal(errors, [], "changedetection.io's errors")
            expect_equal(sum(bool(watch["last_changed"]) for watch in watches), changed, "changedetection.io's changes")
            return 1000 * seconds / len(urls)

        wait_for_pass(responses_before)
        api.get("/watch").raise_for_status()  # the first call loads the API's description
        unchanged = measure_pass(changed=0)
        origin.change_pages()
        return {"unchanged": unchanged, "changed": measure_pass(changed=len(urls))}


@contextmanager
def _run_changedetection(origin: Origin, urls: list[str]) -> Iterator[tuple[int, httpx.Client]]:
    programs = install_peer("changedetection.io")
    port = free_port()
    with TemporaryDirectory() as folder, Path(folder, "log").open("w") as log:
        options = {"cwd": folder, "env": _environment(folder, origin) | _OFFLINE_ENV, "stdout": log, "stderr": log}
        subprocess.run([programs / "python", "-c", _ADD_WATCHES_SCRIPT, *urls], check=True, **options)
        command = [programs / "changedetection.io", "-d", folder, "-h", "127.0.0.1", "-p", str(port)]
        with subprocess.Popen(command, **options) as process:
            try:
                wait_for(lambda: is_listening(port), "changedetection.io to start", 120)
                settings = json.loads(Path(folder, "changedetection.json").read_text())["settings"]
                key = {"x-api-key": settings["application"]["api_access_token"]}
                url = f"http://127.0.0.1:{port}/api/v1"
                with httpx.Client(base_url=url, headers=key, timeout=120, trust_env=False) as api:
                    yield process.pid, api
            finally:
                process.kill()


def _is_idle(pid: int) -> bool:
    before = cpu_seconds(pid)
    time.sleep(0.5)
    return cpu_seconds(pid) - before < 0.05


def _environment(folder: str, origin: Origin) -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "HOME": folder, "LANG": "C.UTF-8"} | origin.tls_env


def _finished_children_cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
