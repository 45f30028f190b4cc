"""`watchgate doctor`: test everything that is configured, without changing any data.

`probes.py` runs the probes, `system.py` tests Watchgate's own parts, `credentials.py` tests outside services, and
`tools.py` tries the read tools and the sign-in forms.
"""

import os
from collections.abc import Iterable
from contextlib import ExitStack

from cli.doctor import credentials, system
from cli.doctor.probes import ProbeResult, run_probes
from cli.environments import check_credentials
from cli.home import operator_settings
from cli.redaction import collect_secrets
from shared.config import Config, load_config
from shared.config_errors import citing_line
from shared.errors import UserError
from shared.logs import configure_logs, redact_secrets
from shared.settings import Settings, load_settings
from shared.text import pluralise, reveal_invisible


def run_doctor() -> int:
    try:
        loaded_settings = load_settings()
    except UserError as error:
        return _print_results([ProbeResult("FAIL", "settings", str(error))], set(), 0)
    try:
        settings = operator_settings()
    except UserError:  # Watchgate has never run here, which the probes will report
        settings = loaded_settings
    secrets = collect_secrets(loaded_settings) | collect_secrets(settings)
    configure_logs("doctor", secrets)
    try:
        config = load_config(loaded_settings.config_file)
    except UserError:
        config = Config()
    probes = [
        ("settings", lambda: _probe_settings(loaded_settings)),
        *system.storage_probes(settings),
        *system.worker_probes(settings),
        *system.gate_probes(settings),
        *credentials.slack_probes(settings),
        *credentials.model_probes(settings, config),
        *credentials.connection_probes(settings, config),
    ]
    with ExitStack() as resources:
        if any(getattr(each, "tools", None) or getattr(each, "login", None) for each in config.connections.values()):
            from cli.doctor.tools import tool_probes  # it loads all of the worker's parsers

            probes += tool_probes(settings, config, resources)
        return _print_results(run_probes(probes), secrets, max(len(name) for name, _ in probes))


def _probe_settings(settings: Settings) -> str:
    config = load_config(settings.config_file)
    with citing_line(settings.config_file):
        check_credentials(os.environ, config)
    if not settings.config_file.exists():
        return f"there is no {settings.config_file}, so the defaults apply"
    return f"{settings.config_file} is valid, with {pluralise(len(config.connections), 'connection')}"


def _print_results(results: Iterable[ProbeResult], secrets: set[str], width: int) -> int:
    failed = 0
    for result in results:
        failed += result.status == "FAIL"
        text = " ".join(redact_secrets(result.text, secrets).split())
        print(reveal_invisible(f"{result.status:<4}  {result.name:<{width}}  {text}"), flush=True)
    print(f"{pluralise(failed, 'problem')} to fix." if failed else "All is well.")
    return int(failed > 0)
