"""`watchgate doctor`: tries each thing that is set up, and changes none."""

import os
from collections.abc import Iterable

from cli.doctor import credentials, system
from cli.doctor.probes import ProbeResult, run_probes
from cli.environments import check_credentials
from cli.home import operator_settings
from cli.redaction import collect_secrets
from shared.config import Config, load_config
from shared.errors import UserError
from shared.logs import configure_logs, redact_secrets
from shared.settings import Settings, load_settings
from shared.text import pluralise, reveal_invisible


def run_doctor() -> int:
    try:
        given = load_settings()
    except UserError as problem:
        return _print_results([ProbeResult("FAIL", "settings", str(problem))], set(), 0)
    try:
        settings = operator_settings()
    except UserError:  # it has never run, and each probe says what that means for it
        settings = given
    secrets = collect_secrets(given) | collect_secrets(settings)
    configure_logs("doctor", secrets)
    try:
        config = load_config(given.config_file)
    except UserError:
        config = Config()
    probes = [
        ("settings", lambda: _probe_settings(given)),
        *system.storage_probes(settings),
        *system.worker_probes(settings),
        *system.gate_probes(settings),
        *credentials.slack_probes(settings),
        *credentials.model_probes(settings, config),
        *credentials.connection_probes(settings, config),
    ]
    return _print_results(run_probes(probes), secrets, max(len(name) for name, _ in probes))


def _probe_settings(settings: Settings) -> str:
    config = load_config(settings.config_file)
    check_credentials(os.environ, config)
    if not settings.config_file.exists():
        return f"there is no {settings.config_file}, so the defaults hold"
    return f"{settings.config_file} is valid, with {pluralise(len(config.connections), 'connection')}"


def _print_results(findings: Iterable[ProbeResult], secrets: set[str], width: int) -> int:
    failed = 0
    for one in findings:
        failed += one.status == "FAIL"
        text = " ".join(redact_secrets(one.text, secrets).split())
        print(reveal_invisible(f"{one.status:<4}  {one.name:<{width}}  {text}"), flush=True)
    print(f"{pluralise(failed, 'thing')} to mend." if failed else "All is well.")
    return int(failed > 0)
