"""A request, put into the notation of a contract. The bot checks every line, and shows the result for confirmation."""

import json

from pydantic import BaseModel

from shared.address_masks import AddressMasks
from shared.contracting import Contracting, Wording
from shared.text import encodable
from worker.models import Models, Payer, Prompt

MOST_LINES, LONGEST = 30, 3000

SYSTEM = """\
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


def draft_contract(models: Models, asked: Contracting) -> Wording:
    masks = AddressMasks(asked.text)
    request = json.dumps(
        {"request": masks.hide(asked.text), "today": asked.today, "connections": asked.connections}, ensure_ascii=False
    )
    data = models.ask(Prompt("contract", "contract-1", SYSTEM, (request,), DraftedContract), Payer(asked.user)).data
    names = [name for name in Wording.model_fields if name != "goal"]
    lists = {name: [masks.restore_all(line) for line in _lines(data.get(name))] for name in names}
    return Wording(goal=masks.restore_all("".join(_lines([data.get("goal")]))), **lists)


def _lines(answer: object) -> list[str]:
    listed = answer[:MOST_LINES] if isinstance(answer, list) else [answer]
    return [encodable(one[:LONGEST]) for one in listed if isinstance(one, str)]
