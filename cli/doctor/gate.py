"""The gate, each role's token, the keys and the ledger's head."""

import shlex
from contextlib import suppress
from functools import partial
from typing import Any, get_args

import httpx
from sqlalchemy.orm import aliased
from sqlmodel import func, select

from cli.doctor.probes import SECONDS, Probe, Skipped, lacking
from cli.doctor.storage import reading
from gate.keys import Keyring
from gate.store import HEAD
from gate.tables import Entry, Head
from shared.errors import Problem
from shared.grants import BadSignature, load_public_keys, open_signed
from shared.settings import Role, Settings

# The gate looks at the token first, and then refuses an empty request to these with a 422.
_ROUTES: dict[Role, str] = {"bot": "/v1/presses", "worker": "/v1/inquiries", "executor": "/v1/claims"}


def probes(settings: Settings) -> list[Probe]:
    steps = {"gate": _gate, "gate tokens": _tokens, "keys": _keys, "file modes": _modes, "ledger": _ledger}
    return [(name, partial(step, settings)) for name, step in steps.items()]


def _gate(settings: Settings) -> str:
    answer = _ask(settings, "/healthz")
    if answer.status_code in (500, 503):
        raise Problem(f"It answers at {settings.gate_address}, but cannot use its database. Read its log.")
    frozen = bool(_get(settings, "/healthz", "frozen"))
    return f"it answers at {settings.gate_address}" + (", and is frozen until `watchgate thaw`" if frozen else "")


def _tokens(settings: Settings) -> str:
    try:
        _gate(settings)
    except Problem:
        raise Skipped("it needs the gate") from None
    accepted = [
        role for role, route in _ROUTES.items() if _ask(settings, route, settings.token(role)).status_code == 422
    ]
    if settings.gate_token and not accepted:
        raise Problem("The gate refuses WATCHGATE_GATE_TOKEN. Copy this process's from keys/ in the gate's home.")
    if not settings.gate_token and (refused := [role for role in _ROUTES if role not in accepted]):
        raise Problem(f"The gate refuses keys/{refused[0]}.token. Restart Watchgate, which reads the tokens at start.")
    return f"accepted for: {', '.join(accepted)}"


def _keys(settings: Settings) -> str:
    if not settings.public_keys.exists():
        cause = f"There is no {settings.public_keys}. The gate makes it, as does `watchgate up`."
        raise Problem(cause) if settings.public_keys_file else lacking(settings, cause)
    public, keyring = load_public_keys(settings.public_keys), Keyring(settings)
    published: list[Any] = []
    with suppress(Problem):  # the gate's own probe says so
        published = _get(settings, "/.well-known/jwks.json", "keys")
    if any(key not in keyring.jwks()["keys"] for key in published):
        raise Problem(f"{settings.public_keys} lacks one of the gate's keys. Copy it anew from the gate's home.")
    if not settings.signing_key.exists():
        if settings.gate_token:
            return "the public keys can be read; the signing key is not here"
        raise Problem(f"There is no {settings.signing_key}. Restore it, or restart Watchgate to get a new one.")
    try:
        open_signed(keyring.sign("watchgate-doctor", {}), "watchgate-doctor", public)
    except BadSignature:
        raise Problem("The signing key is not in keys/public.json. Restart the gate, which publishes it.") from None
    return "the signing key signs what the public keys verify"


def _modes(settings: Settings) -> str:
    secret = [settings.signing_key, *map(settings.token_file, get_args(Role)), settings.admin_token_file]
    rules = {
        "chmod 600": (secret, 0o077),
        "chmod go-w": ([settings.keys, settings.public_keys, settings.config_file], 0o022),
    }
    mends = [
        f"{command} {shlex.join(loose)}"
        for command, (files, others) in rules.items()
        if (loose := [str(file) for file in files if file.exists() and file.stat().st_mode & others])
    ]
    if mends:
        raise Problem(f"Other users can read a secret, or change what is trusted. Run: {' && '.join(mends)}")
    return "no other user can read a key or token"


def _ledger(settings: Settings) -> str:
    # In one statement, since the gate may be writing.
    last = select(func.max(aliased(Entry).seq)).scalar_subquery()
    last_hash = select(Entry.hash).where(Entry.seq == last).scalar_subquery()
    with reading(settings, "gate") as session:
        seq, hash_, signed, stored = session.exec(select(Head.seq, Head.hash, Head.signed, last_hash)).one()
    if (seq, hash_, signed, stored) == (0, "", "", None):
        return "it is still empty"
    with suppress(BadSignature):
        head = open_signed(signed, HEAD, load_public_keys(settings.public_keys))
        if (head["seq"], head["hash"], head["hash"]) == (seq, hash_, stored):
            return f"its head is signed, at entry {seq:,}"
    raise Problem("Its head is not the one that the gate signed. `watchgate ledger verify` says where it was changed.")


def _get(settings: Settings, path: str, field: str) -> Any:
    try:
        return _ask(settings, path).json()[field]
    except (ValueError, LookupError, TypeError):
        raise Problem(
            f"What answers at {settings.gate_address} is no working gate. Check WATCHGATE_GATE_URL."
        ) from None


def _ask(settings: Settings, path: str, token: str | None = None) -> httpx.Response:
    url = settings.gate_address
    try:
        with httpx.Client(base_url=url, trust_env=False, verify=url.startswith("https:"), timeout=SECONDS) as client:
            return (
                client.post(path, json={}, headers={"Authorization": f"Bearer {token}"}) if token else client.get(path)
            )
    except httpx.HTTPError:
        raise Problem(f"No answer at {url}. Start `watchgate up`, or correct WATCHGATE_GATE_URL.") from None
