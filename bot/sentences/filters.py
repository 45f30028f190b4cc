"""Which of a service's items count: by label, sender or subject."""

from bot.sentences.reader import QUOTED, NoMatch, TokenReader
from bot.sentences.sentence import SentenceBuilder
from bot.sentences.sources import EMAIL_ADDRESS
from bot.sentences.texts import TEXT_VALUE, read_text_list

_WITH = "(?:only )?(?:with (?:the |an? )?)?"
_SENDER = rf"{QUOTED}|{EMAIL_ADDRESS}|@[\w-]+(?:\.[\w-]+)+"
_FILTERS = {  # a Spec's field: the words that begin its clause, and what may follow them
    "labels": (f"{_WITH}(?:labels?|labell?ed|tagged)(?: as| with| is)?", TEXT_VALUE),
    "senders": ("(?:only )?(?:from|sent by|senders?)", _SENDER),
    "subjects": (f"{_WITH}(?:subjects?|titled?)(?: contains| containing| is)?", TEXT_VALUE),
}


def _read_filter(reader: TokenReader, draft: SentenceBuilder) -> None:
    for key, (beginning, value) in _FILTERS.items():
        # In a new watch, `no label` could as well ask for the issues that have none.
        if draft.editing and reader.accept(f"(?:no|any|without|remove(?: the)?) (?:{beginning})"):
            return draft.set_clauses(**{key: ()})
        if reader.accept(beginning):
            return draft.set_clauses(**{key: tuple(read_text_list(reader, value))})
    raise NoMatch
