"""The services, by the kind of their connection. Their libraries are loaded only where they are used."""

from importlib import import_module

from shared.interfaces.reader import Reader

_READER_CLASSES = {"github": "Github", "mail": "Mail", "notion": "Notion"}


def get_reader_class(kind: str) -> type[Reader]:
    found: type[Reader] = getattr(import_module(f"worker.services.{kind}"), _READER_CLASSES[kind])
    return found
