"""A sentence beyond the grammar, put into it. The bot parses the result, and shows it for confirmation."""

import json

from pydantic import BaseModel

from shared.errands import TranslationRequest, TranslationResult
from shared.text import replace_surrogates
from worker.models import LlmClient, Payer, Prompt

TRANSLATE_SYSTEM_PROMPT = """\
You put a person's request to Watchgate, in any language, into its fixed grammar. The message is JSON with the \
"request" and the date "today". Answer with one "sentence": the source, then clauses in any order.

Source: copy each address exactly as it was typed. Or github:OWNER/REPO, with issues, pulls, releases or prereleases; \
github:OWNER/REPO#N; mail:CONNECTION or mail:CONNECTION/FOLDER.
What to read: select "CSS, XPath or JSON path"; ignore "TEXT"; with links; with edits; new only; by "FIELD"; in \
browser; using CONNECTION; label "NAME"; from "SENDER"; subject "WORDS".
Condition, one at most: when below N; when above N; when drops; when drops below N; when contains "A" or "B" but not \
"C"; when gone "TEXT"; when is "TEXT"; when not "TEXT"; when exists; when down; when moves to "STATUS"; when overdue. \
Write N as 1299.00, followed by the currency's code if one was named. A price needs no select.
Judgement, for what no condition can say, alone or beside one: if "THE RULE IN PLAIN WORDS".
Schedule: every 10m; every 2h; every weekday at 9:00; every monday at 7:00; cron "0 7 1 * *"; adaptive 1m to 1d; and a \
time zone such as Europe/Berlin.
End: once; until 2027-02-03; for 3 days; until closed.
Tell: in #channel; in digest; ping @someone; named "NAME". Copy a channel or person written as <#…> or <@…> exactly.
Act: then call CONNECTION; then post in #channel; then email ADDRESS; then reply; then comment; then update.

Prefer a condition to a judgement, since it costs nothing. Keep words that are to be found in the source in their own \
language. Add no clause that was not asked for, and invent no address, name or selector. If the request is not one to \
watch something, or a part of it cannot be said in this grammar, answer with an empty sentence."""


class Sentence(BaseModel):
    sentence: str


def translate_sentence(models: LlmClient, asked: TranslationRequest) -> TranslationResult:
    request = json.dumps({"request": asked.text[:3000], "today": asked.today}, ensure_ascii=False)
    reply = models.ask(
        Prompt("translate", "translate-1", TRANSLATE_SYSTEM_PROMPT, (request,), Sentence, 2500), Payer(asked.user)
    )
    sentence = reply.data.get("sentence")
    return TranslationResult(text=replace_surrogates(sentence[:3000]) if isinstance(sentence, str) else "")
