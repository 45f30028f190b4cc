"""What an HTTP status means for a check."""

from http import HTTPStatus

from worker.failures import SourceAuthError, SourceError, SourceMissingError, SourceRateLimitError
from worker.web.client import Document


def describe_status(status: int) -> str:
    phrase = next((f" {known.phrase}" for known in HTTPStatus if known == status), "")
    return f"the server answered {status}{phrase}"


def error_for_status(document: Document) -> SourceError:
    answered = describe_status(document.status)
    match document.status:
        case 404 | 410:
            return SourceMissingError(f"{answered}.")
        case 403 if b"<Code>AccessDenied</Code>" in document.body[:500]:  # how S3 says that a file is not there
            return SourceMissingError(f"{answered}, as file stores do for a file that is not there.")
        case 401 | 403:
            return SourceAuthError(f"{answered}. It wants a sign-in (see `using`), or turns programs away.")
        case 429:
            return SourceRateLimitError(f"{answered}.", wait=document.retry_after)
    return SourceError(f"{answered}.", wait=document.retry_after)
