"""Why a check failed."""


class SourceError(Exception):
    """The source could not be read. The text says why, in words for the watch's owner.

    `hopeless` marks a cause that waiting will not mend, such as a wrong address or selector: a watch whose very first
    check fails that way is not kept. `wait` is the number of seconds that the source asked to be left alone.
    """

    def __init__(self, cause: str, *, permanent: bool = False, wait: float = 0) -> None:
        super().__init__(cause)
        self.permanent = permanent
        self.wait = wait


class SourceMissingError(SourceError):
    """The page, or the selected part of it, is not there. For `when exists` that is the wait, and no failure."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause, permanent=True)


class SourceAuthError(SourceError):
    """The source wants credentials, or does not accept those that it was sent."""


class SourceRateLimitError(SourceError):
    """The server asks for fewer requests. That goes for all the watches on it."""


class Deferred(Exception):
    """Other requests kept the host or the worker busy for too long. Nothing was asked, so this is no check at all."""
