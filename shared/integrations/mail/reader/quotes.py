"""Telling what a person wrote from the earlier mails that their client quotes. In doubt, a line stays."""

import re

_WROTE = re.compile(
    r"\b(?:wrote|writes|schrieb|a écrit|escribió|ha scritto|escreveu|schreef|skrev|kirjoitti|napisał|pisze|napsal|írta"
    r"|yazdı|написал|пишет|έγραψε)|写道|寫道|書きました|メール:|작성",
    re.I,
)
_TIME_OR_ADDRESS = re.compile(r"\d[:.h]\d\d|\w@\w")  # a time or an address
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
_SEPARATOR_LINE = re.compile(r"[-_=—]*")


def strip_quoted_lines(lines: list[str], *, reply: bool) -> list[str]:
    """In a mail that is no `reply`, a line after > or a block of headers is something pasted, and stays."""
    lines = [" ".join(line.split()) for line in lines]
    kept: list[str] = []
    quoting = False
    for at, line in enumerate(lines):
        bare = line.removeprefix("> ")
        if _FORWARDED_MESSAGE_LINE.match(line) or (not quoting and not reply and _FORWARDED_MESSAGE_LINE.match(bare)):
            return kept + [one.lstrip("> ") for one in lines[at:]]
        if line.startswith(">") and not line.startswith(">From "):
            if not quoting and (length := _attribution_length(kept)):
                del kept[-length:]
                reply = True
            reply = reply or (len(bare) < 400 and _is_attribution(bare, surely=True))
            if quoting := reply:
                continue
        elif reply and (
            _ORIGINAL_MESSAGE_LINE.match(line) or _starts_quoted_headers(lines, at) or _starts_unmarked_quote(lines, at)
        ):
            break
        quoting = quoting and not line
        kept.append(line)
    while kept and _SEPARATOR_LINE.fullmatch(kept[-1]):
        kept.pop()
    return kept


def _is_attribution(line: str, *, surely: bool) -> bool:
    """Whether it reads as “On …, somebody wrote:”. Right before a quotation, less is enough."""
    if len(line) > 400 or not line.endswith((":", "：", "wrote ----")):
        return False
    wrote, stamp, year = (bool(sign.search(line)) for sign in (_WROTE, _TIME_OR_ADDRESS, _YEAR_OR_DATE))
    return wrote and stamp and year if surely else wrote or (stamp and year)


def _attribution_length(kept: list[str]) -> int:
    """How many of the last lines introduce the quotation that follows. Clients wrap a long one."""
    blank = 0
    while blank < min(len(kept), 3) and not kept[-1 - blank]:
        blank += 1
    last = kept[-blank - 2 : len(kept) - blank]
    if not last or _is_attribution(last[-1], surely=True):
        return blank + 1 if last else 0
    wrapped = (
        len(last) == 2
        and _YEAR_OR_DATE.search(last[0])
        and (_ATTRIBUTION_START.match(last[0]) or last[0].endswith("<"))
    )
    if wrapped and _is_attribution(" ".join(last), surely=False):
        return blank + 2
    return blank + 1 if _is_attribution(last[-1], surely=False) else 0


def _starts_quoted_headers(lines: list[str], at: int) -> bool:
    """Outlook's way: the earlier mail follows under From, Sent, To and Subject."""
    if not _FROM_HEADER.match(lines[at]):
        return False
    block = [line for line in lines[at + 1 : at + 13] if line][:7]
    return any(map(_SUBJECT_HEADER.match, block)) and any(_TIME_OR_ADDRESS.search(line) for line in (lines[at], *block))


def _starts_unmarked_quote(lines: list[str], at: int) -> bool:
    """Some clients put nothing before the lines that they quote."""
    following = next((line for line in lines[at + 1 : at + 5] if line), "")
    return not following.startswith(">") and _is_attribution(lines[at], surely=True)
