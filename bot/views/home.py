"""Renders the app's Home tab."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.condition_state import condition_met_since
from bot.views.blocks import (
    Json,
    Rendered,
    bold,
    button,
    button_row,
    channel_mention,
    footnote,
    format_time,
    header,
    line,
    link,
    paragraph,
    quote,
    rich_text,
    with_code,
)
from bot.views.cards import permalink, proposal_summary
from bot.views.watches import NO_WORKER_TEXT, spec_summary, watch_name, watch_status, watch_title
from shared.protocol.mandates import Mandate
from shared.protocol.queries import LocatedCard
from shared.tables.tasks import Task
from shared.tables.watches import Watch
from shared.tasks import TaskState
from shared.text import reveal_invisible, shorten

# Each listed item takes two of the 100 blocks that the tab may have.
MAX_CARDS = 8
MAX_WATCHES = 20
MAX_TASKS = 8
MAX_REPLY_BLOCKS = 8
MAX_REFUSED = 5
NEW_WATCH_AGE = timedelta(minutes=5)

_DIVIDER = {"type": "divider"}


@dataclass(frozen=True)
class ListedWatch:
    mandate: Mandate
    watch: Watch | None
    unjudged: int  # the number of changes not yet judged
    failure: str  # the cause, if its last check failed
    held: bool  # its messages are waiting for the owner's consent to the channel's readers


@dataclass(frozen=True)
class HomeTab:
    """Everything that one user's Home tab shows."""

    now: datetime
    zone: str
    slack_url: str
    worker_alive: bool
    cards: list[LocatedCard]
    has_all_cards: bool  # False if Slack would not list the user's channels
    watches: list[ListedWatch]
    refused: list[tuple[Mandate, str]]  # new watches that ended at their first check, with the cause
    tasks: list[tuple[Task, Json | None]]  # each with its rendered summary line
    spend: str


def render_home(home: HomeTab, reply: Rendered | None) -> Json:
    """Render the tab. `reply` is the reply to the last button press, which is shown at the top."""
    blocks: list[Json | None] = []
    if not home.worker_alive:
        blocks.append(paragraph(bold(NO_WORKER_TEXT)))
    if reply:
        blocks += [block for block in reply.blocks if block["type"] != "actions"][:MAX_REPLY_BLOCKS]
    blocks.append(rich_text(*(_refusal_line(mandate, cause) for mandate, cause in home.refused[-MAX_REFUSED:])))

    cards = [_card_blocks(home, located) for located in home.cards]
    no_cards = (
        "No cards are waiting for you." if home.has_all_cards else "No cards from your own watches are waiting for you."
    )
    blocks += _section("Waiting for you", cards, MAX_CARDS, no_cards, "/watch log")
    if not home.has_all_cards:
        blocks.append(footnote("Slack is busy, so the cards of other people's watches are missing here."))

    ranked = sorted(home.watches, key=lambda listed: (_rank(listed, home.now), -listed.mandate.id))
    watches = [_watch_blocks(home, listed) for listed in ranked]
    blocks += _section("Your watches", watches, MAX_WATCHES, "You have none yet.", "/watch list")
    blocks.append(button_row(button("New watch", "home:new", "new", "primary"), _home_button("Refresh", "watch", "")))

    if home.tasks:
        tasks = [_task_blocks(task, summary) for task, summary in home.tasks]
        blocks += _section("Your tasks", tasks, MAX_TASKS, "", "/task list")

    blocks += [_DIVIDER, header("Spend"), paragraph(home.spend), button_row(_home_button("Details", "watch", "cost"))]
    return {"type": "home", "blocks": [block for block in blocks if block]}


def render_home_error(reason: str) -> Json:
    return {"type": "home", "blocks": [paragraph(reason)]}


def _rank(listed: ListedWatch, now: datetime) -> int:
    """Return a sort key: new watches first, so that they are always shown, then those that need attention."""
    watch = listed.watch
    if watch and now - watch.created_at < NEW_WATCH_AGE and watch.checks <= 1:
        return 0
    if watch is None or watch.failing_since or listed.unjudged or listed.held:
        return 1
    return 2 if condition_met_since(watch) else 3


def _refusal_line(mandate: Mandate, cause: str) -> Json | None:
    source = link(mandate.spec.link, shorten(reveal_invisible(watch_name(mandate.spec)), 100))
    return line("⚠️ I did not set up a watch on ", source, ": ", *with_code(shorten(reveal_invisible(cause), 400)))


def _section(name: str, rows: list[list[Json | None]], limit: int, empty_text: str, command: str) -> list[Json | None]:
    more = footnote(f"And {len(rows) - limit:,} more: see `{command}`.") if rows[limit:] else None
    return [
        _DIVIDER,
        header(name),
        *(block for row in rows[:limit] for block in row),
        more if rows else paragraph(empty_text),
    ]


def _card_blocks(home: HomeTab, located: LocatedCard) -> list[Json | None]:
    """Link to the card. There is no Approve button here, since only the card shows the whole proposal."""
    card = located.card
    url = permalink(home.slack_url, located.place)
    expires = f" · expires {format_time(card.expires_at, home.zone)}" if card.expires_at else ""
    summary = line(
        bold(card.proposal.action.heading()),
        " for ",
        *watch_title(card.mandate),
        " in ",
        *channel_mention(card.mandate.channel),
        expires,
        " · ❄️ Watchgate is frozen, so nothing runs until it is thawed" if card.frozen else None,
    )
    return [
        rich_text(summary, quote(*proposal_summary(card, 120)[1:])),
        button_row(button("Open the card", "home:link", "link") | {"url": url}) if url else None,
    ]


def _watch_blocks(home: HomeTab, listed: ListedWatch) -> list[Json | None]:
    mandate = listed.mandate
    watch = listed.watch
    id_ = mandate.id
    paused = watch is not None and watch.state == "paused"
    reading = shorten(reveal_invisible(" ".join(watch.reading.split())), 90) if watch else ""
    if paused:
        controls = [_home_button("Resume", "watch", f"resume {id_}")]
    else:
        controls = [
            _home_button("Snooze 1 hour", "watch", f"snooze {id_} 1h"),
            _home_button("Pause", "watch", f"pause {id_}"),
        ]
    return [
        rich_text(
            line(*watch_title(mandate), f" · {watch_status(watch, listed.unjudged, home.zone, listed.held)}"),
            line(*spec_summary(mandate)),
            quote(shorten(reveal_invisible(listed.failure), 300) or reading),
        ),
        button_row(_home_button("Why", "watch", f"why {id_}"), *controls),
    ]


def _task_blocks(task: Task, summary: Json | None) -> list[Json | None]:
    verb = "resume" if task.paused or task.state is TaskState.BLOCKED else "pause"
    switch = _home_button(verb.capitalize(), "task", f"{verb} #{task.label}|{task.steering.switches}")
    return [rich_text(summary), button_row(_home_button("Show", "task", f"show #{task.label}"), switch)]


def _home_button(label: str, command: str, text: str) -> Json:
    return button(label, f"home:{label.split()[0].lower()}", f"{command} {text}")
