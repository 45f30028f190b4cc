"""The settings of a mail connection, which reads over IMAP and sends over SMTP."""

import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import BeforeValidator, StringConstraints, model_validator

from shared.errors import UserError
from shared.integrations.mail.fields import EmailAddress, folder_key
from shared.interfaces.connection import Access, BaseConnection, EnvVarName, Url, lowercase
from shared.item_lists import check_list_clauses
from shared.text.email_addresses import is_email_address
from shared.watches import Spec

TlsMode = Annotated[Literal["implicit", "starttls"], BeforeValidator(lowercase)]
SingleLine = Annotated[str, StringConstraints(strip_whitespace=True, pattern=r"^[^\x00-\x1f]+$")]

_HOST_AND_PORT = re.compile(r"((?:[\w-]{1,63}\.)*[\w-]{1,63}|\[[0-9A-Fa-f:.]+\])(?::([0-9]{1,5}))?", re.ASCII)
_STARTTLS_PORTS = (25, 143, 587, 2525)
_MICROSOFT_HOSTS = ("smtp.office365.com", "smtp-mail.outlook.com")
_STARTTLS_ONLY_HOSTS = (*_MICROSOFT_HOSTS, "smtp.mail.me.com")  # these do not listen on port 465
_HOSTS_THAT_SAVE_SENT = (*_MICROSOFT_HOSTS, "smtp.gmail.com", "smtp.googlemail.com")
_UNSUPPORTED_CLAUSES = {
    "select": "select",
    "links": "with links",
    "edits": "with edits",
    "by": "by",
    "browser": "in browser",
    "labels": "label",
    "until_closed": "until closed",
}
MAIL_FIELDS = ("from", "name", "to", "cc", "subject", "date", "automatic", "text")


class MailServer(NamedTuple):
    host: str
    port: int
    starttls: bool

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class MailConnection(BaseConnection):
    kind: Literal["mail"]
    address: EmailAddress
    imap: SingleLine | None = None
    smtp: SingleLine | None = None
    imap_tls: TlsMode | None = None
    smtp_tls: TlsMode | None = None
    ca_file: Path | None = None
    user: SingleLine | None = None
    read_user: SingleLine | None = None
    read_password_env: EnvVarName | None = None
    write_password_env: EnvVarName | None = None
    token_url: Url | None = None
    client_id: SingleLine | None = None
    read_token_env: EnvVarName | None = None  # an OAuth2 refresh token, like write_token_env
    read_client_secret_env: EnvVarName | None = None
    write_client_secret_env: EnvVarName | None = None
    copy_to_sent: bool | None = None
    standing: None = None

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        accesses: tuple[tuple[Access, Literal["imap", "smtp"]], ...] = (("read", "imap"), ("write", "smtp"))
        for access, protocol in accesses:
            password = getattr(self, f"{access}_password_env")
            token = getattr(self, f"{access}_token_env")
            if password and token:
                raise ValueError(f"name either {access}_password_env or {access}_token_env, not both")
            if token and not (self.token_url and self.client_id):
                raise ValueError(
                    f"{access}_token_env is for an OAuth2 refresh token, and needs token_url and client_id; "
                    f"a password goes in {access}_password_env"
                )
            if getattr(self, f"{access}_client_secret_env") and not token:
                raise ValueError(f"{access}_client_secret_env needs {access}_token_env")
            if password or token or getattr(self, protocol):
                self.server(protocol)
        if not (self.credential_variables("read") or self.credential_variables("write")):
            raise ValueError("needs read_password_env or write_password_env, or the same with token for password")
        if self.token_url and not self.token_url.lower().startswith("https://"):
            raise ValueError("token_url must begin with https://")
        return self

    def server(self, protocol: Literal["imap", "smtp"]) -> MailServer:
        """Return the server's host, port and TLS mode, with defaults for what the settings leave out."""
        match = _HOST_AND_PORT.fullmatch(getattr(self, protocol) or "")
        tls = getattr(self, f"{protocol}_tls")
        if tls == "starttls" or (match and match[1].lower() in _STARTTLS_ONLY_HOSTS):
            default_port = 143 if protocol == "imap" else 587
        else:
            default_port = 993 if protocol == "imap" else 465
        if not match or not 0 < (port := int(match[2] or default_port)) < 65_536:
            raise ValueError(
                f'{protocol} must name a server, as "mail.example.com" or "mail.example.com:{default_port}"'
            )
        starttls = tls == "starttls" if tls else port in _STARTTLS_PORTS
        return MailServer(match[1].strip("[]").lower(), port, starttls)

    def user_for(self, access: Access) -> str:
        return (self.read_user if access == "read" else None) or self.user or self.address

    @property
    def should_copy_to_sent(self) -> bool:
        """Whether Watchgate has to put a copy in the Sent folder. Some providers do that themselves."""
        default = self.server("smtp").host not in _HOSTS_THAT_SAVE_SENT
        return bool(self.imap) and (default if self.copy_to_sent is None else self.copy_to_sent)

    def credential_variables(self, access: Access) -> list[str]:
        variables = (getattr(self, f"{access}_{kind}_env") for kind in ("password", "token", "client_secret"))
        return [name for name in variables if name]

    def check_can_read(self, name: str, spec: Spec) -> None:
        if not self.credential_variables("read"):
            raise UserError(f"The connection “{name}” is only for sending: it names no credential for reading.")
        if spec.source.removeprefix("mail:").partition("/")[0].strip().lower() != name.lower():
            raise UserError(f"{spec.source} cannot be read through the connection “{name}”.")
        unsupported = [clause for field, clause in _UNSUPPORTED_CLAUSES.items() if getattr(spec, field)]
        if spec.test in ("removed", "added or removed"):
            raise UserError(f"“when {spec.test}” does not apply to mail: I see mails arrive, but not leave a folder.")
        if spec.test not in (None, "contains", "added"):
            unsupported.append(f"when {spec.test}")
        elif spec.condition and spec.condition.lasting:
            unsupported.append("for at least")
        if spec.listing:
            unsupported = [spec.listing]
        if unsupported:
            raise UserError(
                f"“{unsupported[0]}” does not apply to mail. Pick mails by sender, subject, `when contains` or `if`."
            )
        check_list_clauses(spec, "A mail", MAIL_FIELDS, lists=("to", "cc"))
        if spec.then and spec.then.action == "reply" and spec.then.connection.lower() != name.lower():
            raise UserError(f"A reply goes through the connection that the mail came by, which is “{name}”.")
        self.check_folder(name, self.target_of(spec))

    def target_of(self, spec: Spec) -> str:
        return folder_of(spec)

    def check_target(self, name: str, target: str) -> None:
        """Check a mandate's target, guessing whether it is a recipient or a folder.

        Reads and actions check their target again, and they know which kind it is.
        """
        if re.fullmatch("[^/@]+@[^/]+", target):
            self.check_recipient(name, target)
        else:
            self.check_folder(name, target)

    def check_recipient(self, name: str, address: str) -> None:
        if not is_email_address(address):
            raise UserError(f"“{address}” is not one plain address in ASCII, such as support@example.com.")
        self._check_allowed(name, address, recipient=True)

    def check_folder(self, name: str, folder: str) -> None:
        self._check_allowed(name, folder, recipient=False)

    def allows(self, target: str, *, recipient: bool) -> bool:
        """Return whether `only` allows a recipient or a folder.

        Address entries limit only recipients, and folder entries limit only folders. An empty list allows nothing.
        """
        entries = self._only_entries(recipient)
        if not entries:
            return self.only != ()
        patterns = (("*" if entry[:1] == "@" else "") + folder_key(entry).replace("[", "[[]") for entry in entries)
        return any(fnmatchcase(folder_key(target), pattern) for pattern in patterns)

    def _check_allowed(self, name: str, target: str, *, recipient: bool) -> None:
        if not self.allows(target, recipient=recipient):
            limit = ", ".join(self._only_entries(recipient)) or "nothing"
            raise UserError(f"The connection “{name}” is limited to {limit}, not {target}.")

    def _only_entries(self, recipient: bool) -> list[str]:
        return [entry.strip() for entry in self.only or () if ("@" in entry and "/" not in entry) == recipient]


def folder_of(spec: Spec) -> str:
    folder = spec.source.partition("/")[2].strip().strip("/")
    return "INBOX" if folder.upper() in ("", "INBOX") else folder
