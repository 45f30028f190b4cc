"""The errors that reading a source can raise."""


class SourceError(Exception):
    """The source could not be read. The message is shown to the watch's owner, and in a task to the model.

    `permanent` marks a cause that a retry will not fix, such as a wrong URL or selector. A watch whose first check
    fails that way is not kept. `wait` is the number of seconds that the source asked us to wait before retrying.
    """

    def __init__(self, cause: str, *, permanent: bool = False, wait: float = 0) -> None:
        super().__init__(cause)
        self.permanent = permanent
        self.wait = wait


class SourceMissingError(SourceError):
    """The page, or the selected part of it, does not exist. `when exists` treats this as “not yet”, not a failure."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, permanent=True)


class SourceAuthError(SourceError):
    """The source requires credentials, or rejected those that were sent."""


class SignInRefusedError(SourceAuthError):
    """A connection's `login` or `oauth` was refused. Its watches pause, and the sign-in is not repeated."""


class SourceRateLimitError(SourceError):
    """The server asked for fewer requests. This applies to all watches on that server."""


class DoubtfulPageError(SourceError):
    """What came in place of the known content may be an error or a queue. If it stays, it is the real page."""

    HOURS = 6


class Deferred(Exception):
    """The request waited too long for a busy host or worker and was never sent. It does not count as a check."""
