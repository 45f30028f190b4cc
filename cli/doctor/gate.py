"""The gate, each role's token, the keys and the ledger's head."""

import shlex
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import httpx
from sqlalchemy.orm import aliased
from sqlmodel import func, select

from cli.doctor.probes import REQUEST_TIMEOUT, Probe, ProbeSkipped, missing_error
from cli.doctor.storage import _read_or_skip
from gate.keys import Keyring
from gate.store import HEAD_JWT_TYPE
from gate.tables import LedgerEntry, LedgerHead
from shared.errors import UserError
from shared.grants import SignatureError, load_public_keys, verify_signed
from shared.settings import Role, Settings

# The gate looks at the token first, and then refuses an empty request to these with a 422.
_TOKEN_TEST_ROUTES: dict[Role, str] = {"bot": "/v1/presses", "worker": "/v1/inquiries", "executor": "/v1/claims"}


def gate_probes(settings: Settings) -> list[Probe]:
    steps = {
        "gate": _probe_gate,
        "gate tokens": _probe_gate_tokens,
        "keys": _probe_keys,
        "file modes": _probe_file_modes,
        "ledger": _probe_ledger,
    }
    return [(name, partial(step, settings)) for name, step in steps.items()]


def _probe_gate(settings: Settings) -> str:
    answer = _request_gate(settings, "/healthz")
    if answer.status_code in (500, 503):
        raise UserError(f"It answers at {settings.gate_address}, but cannot use its database. Read its log.")
    frozen = bool(_get_gate_field(settings, "/healthz", "frozen"))
    return f"it answers at {settings.gate_address}" + (", and is frozen until `watchgate thaw`" if frozen else "")


def _probe_gate_tokens(settings: Settings) -> str:
    try:
        _probe_gate(settings)
    except UserError:
        raise ProbeSkipped("it needs the gate") from None
    accepted = [
        role
        for role, route in _TOKEN_TEST_ROUTES.items()
        if _request_gate(settings, route, settings.token(role)).status_code == 422
    ]
    if settings.gate_token and not accepted:
        raise UserError("The gate refuses WATCHGATE_GATE_TOKEN. Copy this process's from keys/ in the gate's home.")
    if not settings.gate_token and (refused := [role for role in _TOKEN_TEST_ROUTES if role not in accepted]):
        raise UserError(
            f"The gate refuses keys/{refused[0]}.token. Restart Watchgate, which reads the tokens at start."
        )
    return f"accepted for: {', '.join(accepted)}"


def _probe_keys(settings: Settings) -> str:
    if not settings.public_keys_path.exists():
        cause = f"There is no {settings.public_keys_path}. The gate makes it, as does `watchgate up`."
        raise UserError(cause) if settings.public_keys_file else missing_error(settings, cause)
    public, keyring = load_public_keys(settings.public_keys_path), Keyring(settings)
    published: list[Any] = []
    with suppress(UserError):  # the gate's own probe says so
        published = _get_gate_field(settings, "/.well-known/jwks.json", "keys")
    if any(key not in keyring.jwks()["keys"] for key in published):
        raise UserError(f"{settings.public_keys_path} lacks one of the gate's keys. Copy it anew from the gate's home.")
    if not settings.signing_key_file.exists():
        if settings.gate_token:
            return "the public keys can be read; the signing key is not here"
        raise UserError(f"There is no {settings.signing_key_file}. Restore it, or restart Watchgate to get a new one.")
    try:
        verify_signed(keyring.sign("watchgate-doctor", {}), "watchgate-doctor", public)
    except SignatureError:
        raise UserError("The signing key is not in keys/public.json. Restart the gate, which publishes it.") from None
    return "the signing key signs what the public keys verify"


def _probe_file_modes(settings: Settings) -> str:
    secret = [settings.signing_key_file, *map(settings.token_file, get_args(Role)), settings.admin_token_file]
    rules = {
        "chmod 600": (secret, 0o077),
        "chmod go-w": ([settings.keys_dir, settings.public_keys_path, settings.config_file], 0o022),
    }
    mends = [
        f"{command} {shlex.join(loose)}"
        for command, (files, others) in rules.items()
        if (loose := [str(file) for file in files if file.exists() and file.stat().st_mode & others])
    ]
    if mends:
        raise UserError(f"Other users can read a secret, or change what is trusted. Run: {' && '.join(mends)}")
    return "no other user can read a key or token"


def _probe_ledger(settings: Settings) -> str:
    # In one statement, since the gate may be writing.
    last = select(func.max(aliased(LedgerEntry).seq)).scalar_subquery()
    last_hash = select(LedgerEntry.hash).where(LedgerEntry.seq == last).scalar_subquery()
    with _read_or_skip(settings, "gate") as session:
        seq, hash_, signed, stored = session.exec(
            select(LedgerHead.seq, LedgerHead.hash, LedgerHead.signed, last_hash)
        ).one()
    if (seq, hash_, signed, stored) == (0, "", "", None):
        return "it is still empty"
    with suppress(SignatureError):
        head = verify_signed(signed, HEAD_JWT_TYPE, load_public_keys(settings.public_keys_path))
        if (head["seq"], head["hash"], head["hash"]) == (seq, hash_, stored):
            return f"its head is signed, at entry {seq:,}"
    raise UserError(
        "Its head is not the one that the gate signed. `watchgate ledger verify` says where it was changed."
    )


def _get_gate_field(settings: Settings, path: str, field: str) -> Any:
    try:
        return _request_gate(settings, path).json()[field]
    except (ValueError, LookupError, TypeError):
        raise UserError(
            f"What answers at {settings.gate_address} is no working gate. Check WATCHGATE_GATE_URL."
        ) from None


def _request_gate(settings: Settings, path: str, token: str | None = None) -> httpx.Response:
    url = settings.gate_address
    try:
        with httpx.Client(
            base_url=url, trust_env=False, verify=url.startswith("https:"), timeout=REQUEST_TIMEOUT
        ) as client:
            return (
                client.post(path, json={}, headers={"Authorization": f"Bearer {token}"}) if token else client.get(path)
            )
    except httpx.HTTPError:
        raise UserError(f"No answer at {url}. Start `watchgate up`, or correct WATCHGATE_GATE_URL.") from None
