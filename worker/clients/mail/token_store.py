"""Keeping the refresh token that a provider has handed out in place of the configured one.

Microsoft's last 90 days, and each use gives a new one. The file is encrypted with a key that is derived from the
configured token, so only the process that is given that variable can read it. It is in no database, backup or export.
"""

import base64
import hmac
import os
import tempfile
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken

from shared.logs import log
from shared.settings import load_settings


class _RefreshTokenStore:
    def __init__(self, configured: str, client: str) -> None:
        """A new configured token, or another client, has a file of its own and starts afresh."""

        def derive(purpose: str) -> bytes:
            return hmac.digest(configured.encode(errors="surrogateescape"), f"{purpose} {client}".encode(), "sha256")

        self._file = load_settings().home / "oauth" / derive("name").hex()[:32]
        self._cipher = Fernet(base64.urlsafe_b64encode(derive("key")))

    def load(self) -> str | None:
        try:
            return self._cipher.decrypt(self._file.read_bytes()).decode()
        except (OSError, InvalidToken):
            return None

    def save(self, token: str) -> bool:
        try:
            self._file.parent.mkdir(mode=0o700, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=self._file.parent, delete=False) as draft:
                draft.write(self._cipher.encrypt(token.encode()))
                draft.flush()
                os.fsync(draft.fileno())
            Path(draft.name).replace(self._file)
        except OSError as error:
            log.exposure_warning("a renewed refresh token is kept only until this process ends", error=str(error))
            return False
        return True
