"""The ways in which talking to a server fails."""

from shared.errors import UserError
from shared.text import reveal_invisible


class ServerError(UserError):
    """The server failed. A retry may help."""

    def __init__(self, message: str) -> None:
        super().__init__(reveal_invisible(message))  # it may quote the server, and goes to terminals and databases


class ServerTimeoutError(ServerError):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The server did not answer within {seconds:g} seconds.")


class SetupError(ServerError):
    """The settings or the arguments do not fit the server, so a retry will not help."""


class CredentialError(ServerError):
    """The server wants a credential, or has refused the one that was sent."""


class RateLimitError(ServerError):
    def __init__(self, wait: float) -> None:
        super().__init__("The server asked for fewer requests.")
        self.wait = wait
