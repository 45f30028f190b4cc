"""Ask the model to draft a contract from a request. The bot validates every line and shows it for confirmation."""

import json

from pydantic import BaseModel

from shared.jobs.llm import ContractRequest, ContractText
from shared.text import replace_surrogates
from shared.text.url_secrets import UrlMasks
from worker.llm.client import LlmClient
from worker.llm.types import Payer, Prompt

_MAX_LINES = 30
_MAX_LINE_LENGTH = 3000

_SYSTEM_PROMPT = """\
You draft the contract for a task that a person has asked of Watchgate, in any language. The message is JSON with the \
"request", the date "today", and the "connections" that are open to that person. They will read your draft before \
anything starts. Whoever then does the work sees the contract and never the request, can read only what the contract \
lists, cannot search the web, and can only propose actions, which people approve one by one.

"goal": what is to be achieved, in the request's language, in 1,500 characters at most. Keep every address, name, \
number and date of the request, exactly as typed. Leave it empty if the request asks for no work at all.
The others are lists of short lines, in this notation:
"non_goals": up to three things close to the goal that are not to be done.
"reads": a web host such as example.com, or HOST using CONNECTION; github:OWNER/REPO; mail:CONNECTION or \
mail:CONNECTION/FOLDER; a Notion link. List what the request names. Add a host of your own only if the goal needs it \
and you are sure of it.
"actions": call CONNECTION; post in #channel; email ADDRESS; email me; reply in mail:CONNECTION; comment on \
github:OWNER/REPO or on a Notion link; update github:OWNER/REPO or a Notion link. List only what the request asks for, \
even if no connection could do it, and never make up an address. The result is shown in Slack without any action.
"criteria": two to five checks that together mean done. artifact: NAME, for a document that must have been written, \
with a short name such as recommendation, or artifact: NAME with "WORD", "WORD" if it must have those very words; \
read: ADDRESS, for a source that must really have been read; effect: VERB, for the first word of one of your actions \
that must have been carried out; review: STATEMENT, for what only a reader of the evidence can tell.
"budgets": only those that the request states or clearly needs, since there are usual ones: 3 dollars; 72 hours; \
60 steps; 40 reads; 3 writes; 3 questions."""


class DraftedContract(BaseModel):
    goal: str
    non_goals: list[str]
    reads: list[str]
    actions: list[str]
    criteria: list[str]
    budgets: list[str]


def draft_contract(models: LlmClient, request: ContractRequest) -> ContractText:
    masks = UrlMasks(request.text)
    message = json.dumps(
        {"request": masks.hide(request.text), "today": request.today, "connections": request.connections},
        ensure_ascii=False,
    )
    data = models.ask(
        Prompt("contract", "contract-1", _SYSTEM_PROMPT, (message,), DraftedContract), Payer(request.user)
    ).data
    names = [name for name in ContractText.model_fields if name != "goal"]
    lists = {name: [masks.restore_all(line) for line in _clean_lines(data.get(name))] for name in names}
    return ContractText(goal=masks.restore_all("".join(_clean_lines([data.get("goal")]))), **lists)


def _clean_lines(answer: object) -> list[str]:
    lines = answer[:_MAX_LINES] if isinstance(answer, list) else [answer]
    return [replace_surrogates(line[:_MAX_LINE_LENGTH]) for line in lines if isinstance(line, str)]
