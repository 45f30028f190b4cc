"""Remove the earlier mails that a mail client quotes, leaving what the sender wrote. When in doubt, a line is kept."""

import re
from itertools import pairwise
from typing import NamedTuple

from shared.integrations.mail.client.parsing import MessageHeaders, base_subject_of

_WROTE = re.compile(
    r"\b(?:wrote|writes|schrieb|a écrit|escribió|ha scritto|escreveu|schreef|skrev|kirjoitti|napisał|pisze|napsal|írta"
    r"|yazdı|написал|пишет|έγραψε)|写道|寫道|書きました|メール:|작성",
    re.I,
)
_TIME_OR_ADDRESS = re.compile(r"\d[:.h]\d\d|\w@\w")
_YEAR_OR_DATE = re.compile(r"(?<!\d)20\d\d(?!\d)|\d[./-]\d\d?[./-]\d\d")
_ATTRIBUTION_START = re.compile(r"(?:On|Am|Le|El|Il|Em|Op|Den|Dne|W dniu) ")
_ORIGINAL_MESSAGE_LINE = re.compile(
    r"-{2,} ?(?:original(?: message| mail|nachricht| e-?mail)?|ursprüngliche nachricht|message d['’]origine"
    r"|mensaje original|messaggio originale|mensagem original|oorspronkelijk bericht|ursprungligt meddelande"
    r"|oprindelig meddelelse|wiadomość oryginalna|исходное сообщение|原始邮件|元のメッセージ) ?-{2,}$"
    r"|[#-]{2,}.{0,40}(?:reply above this line|type your reply above)",
    re.I,
)
_FORWARDED_MESSAGE_LINE = re.compile(
    r"(?:-{2,} ?)?(?:(?:begin )?forwarded message|(?:anfang der )?weitergeleiteten? nachricht|message transféré"
    r"|début du message (?:transféré|réexpédié)|(?:inicio del )?mensaje reenviado|(?:inizio )?messaggio inoltrato"
    r"|mensagem encaminhada|(?:begin )?doorgestuurd bericht|vidarebefordrat meddelande|пересылаемое сообщение"
    r"|转发的?邮件|転送されたメッセージ) ?(?::|-{2,})$",
    re.I,
)
_FROM_HEADER = re.compile(
    r"\*?(?:from|von|de|da|van|från|fra|od|lähettäjä|от|от кого|发件人|寄件者|差出人|보낸 사람) ?[:：]", re.I
)
_SUBJECT_HEADER = re.compile(
    r"\*?(?:subject|betreff|objet|asunto|oggetto|assunto|onderwerp|ämne|emne|temat|aihe"
    r"|тема|主题|主旨|件名|제목) ?[:：]",
    re.I,
)
_ANY_HEADER = re.compile(r"\*?[^\W\d][^\d:：]{0,24}[:：]\*? ?(.*)")
_ADDRESS = re.compile(r"[\w.+'-]+@[\w.-]+\w")
_TIME = re.compile(r"\d[:.h]\d\d")
_SEPARATOR_LINE = re.compile(r"[-_=—]*")
_BROKEN_QUOTED_LINE = re.compile(r">.{60,}[\w,]")  # long, and ending in mid-sentence
_MAX_HEADER_LINES = 13


class SplitMail(NamedTuple):
    own: list[str]
    quotations: list[list[str]]  # the lines of each, without their first >


def split_quoted_lines(lines: list[str], headers: MessageHeaders, *, reply: bool) -> SplitMail:
    """Separate the sender's lines from quoted mail.

    If the mail is not a `reply`, lines after > and blocks of headers were pasted by the sender, and are kept.
    """
    lines = [" ".join(line.split()) for line in lines]
    result: list[str] = []
    quotations: list[list[str]] = []
    quoting = False
    for index, line in enumerate(lines):
        unquoted = line.removeprefix("> ")
        if _FORWARDED_MESSAGE_LINE.match(line) or (
            not quoting and not reply and _FORWARDED_MESSAGE_LINE.match(unquoted)
        ):
            return SplitMail(result + [forwarded.lstrip("> ") for forwarded in lines[index:]], quotations)
        if line.startswith(">") and not line.startswith(">From "):
            length = 0 if quoting else _attribution_length(result)
            del result[len(result) - length :]
            is_introduced = bool(length) or (not quoting and _is_attribution(unquoted, strict=True))
            quoting = reply = reply or is_introduced
            if quoting:
                if is_introduced or not quotations:
                    quotations.append([])
                quotations[-1].append(line[1:].lstrip())
                continue
        elif reply and _introduction_length(lines, index, headers):
            quotations.append(lines[index:])
            break
        quoting = quoting and not line
        result.append(line)
    while result and _SEPARATOR_LINE.fullmatch(result[-1]):
        result.pop()
    return SplitMail(result, quotations)


def quoted_text(quotation: list[str], headers: MessageHeaders) -> str:
    """Return the text of the mail in a quotation, without its headers and the mails that it quotes in turn."""
    start = next((i for i, line in enumerate(quotation) if not _SEPARATOR_LINE.fullmatch(line)), None)
    if start is None:
        return ""
    start += _introduction_length(quotation, start, headers)
    # A client that wraps a line with two > may put only one before its end.
    lines = [
        f"> {line}" if _BROKEN_QUOTED_LINE.fullmatch(previous) else line
        for previous, line in pairwise(["", *quotation[start:]])
    ]
    return "\n".join(split_quoted_lines(lines, headers, reply=True).own)


def _introduction_length(lines: list[str], index: int, headers: MessageHeaders) -> int:
    """Return how many lines from `index` introduce a quotation that has no > before its lines, or 0 if none do."""
    is_announced = bool(_ORIGINAL_MESSAGE_LINE.match(lines[index]))
    if is_announced or _starts_quoted_headers(lines, index):
        block = lines[index : index + _MAX_HEADER_LINES]
        if length := next((count for count, line in enumerate(block, 1) if _SUBJECT_HEADER.match(line)), 0):
            return length
    if is_announced:
        return 1 + _header_block_length(lines, index + 1, headers)
    return _header_block_length(lines, index, headers) or int(_starts_unmarked_quote(lines, index))


def _header_block_length(lines: list[str], index: int, headers: MessageHeaders) -> int:
    """Detect quoted headers in any language by their shape: a sender, a time, and further labelled lines.

    A form that was filled in can look the same, so the sender must be the reply's recipient, or the subject its own.
    """
    values: list[str] = []
    length = 0
    for line in lines[index : index + _MAX_HEADER_LINES]:
        if header := _ANY_HEADER.match(line):
            values.append(header[1][:1000])
        elif not (line and values and ("@" in line or values[-1].endswith((";", ",")))):  # else wrapped recipients
            break
        length += 1
        if header and len(values) > 2 and headers.base_subject and base_subject_of(values[-1]) == headers.base_subject:
            return length if any(map(_TIME.search, values[1:-1])) else 0
    if len(values) < 4 or not any(_TIME.search(value) and _YEAR_OR_DATE.search(value) for value in values[1:3]):
        return 0
    return length if headers.recipients.intersection(_ADDRESS.findall(values[0][:200].lower())) else 0


def _is_attribution(line: str, *, strict: bool) -> bool:
    """Return whether the line is like “On …, somebody wrote:”. Directly before a quotation it need not be `strict`."""
    if len(line) > 400 or not line.endswith((":", "：", "wrote ----")):
        return False
    has_verb = bool(_WROTE.search(line))
    has_details = bool(_TIME_OR_ADDRESS.search(line) and _YEAR_OR_DATE.search(line))
    if strict:
        return has_verb and has_details
    return has_verb or has_details


def _attribution_length(lines: list[str]) -> int:
    """Return how many of the last lines introduce the quotation that follows. Clients wrap a long attribution."""
    blank = 0
    while blank < min(len(lines), 3) and not lines[-1 - blank]:
        blank += 1
    last = lines[-blank - 2 : len(lines) - blank]
    if not last:
        return 0
    if _is_attribution(last[-1], strict=True):
        return blank + 1
    wrapped = (
        len(last) == 2
        and _YEAR_OR_DATE.search(last[0])
        and (_ATTRIBUTION_START.match(last[0]) or last[0].endswith("<"))
    )
    if wrapped and _is_attribution(" ".join(last), strict=False):
        return blank + 2
    return blank + 1 if _is_attribution(last[-1], strict=False) else 0


def _starts_quoted_headers(lines: list[str], index: int) -> bool:
    """Detect Outlook's style of quoting, where the earlier mail follows its From, Sent, To and Subject headers."""
    if not _FROM_HEADER.match(lines[index]):
        return False
    block = [line for line in lines[index + 1 : index + _MAX_HEADER_LINES] if line][:7]
    return any(map(_SUBJECT_HEADER.match, block)) and any(
        _TIME_OR_ADDRESS.search(line) for line in (lines[index], *block)
    )


def _starts_unmarked_quote(lines: list[str], index: int) -> bool:
    """Detect an attribution whose quoted lines have no > before them, as some clients write it."""
    following = next((line for line in lines[index + 1 : index + 5] if line), "")
    return not following.startswith(">") and _is_attribution(lines[index], strict=True)
