"""The Home tab."""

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
)
from bot.views.cards import permalink, proposal_summary
from bot.views.watches import NO_WORKER_TEXT, spec_summary, watch_name, watch_status, watch_title
from shared.protocol.mandates import Mandate
from shared.protocol.queries import LocatedCard
from shared.tables.tasks import Task
from shared.tables.watches import Watch
from shared.tasks import TaskState
from shared.text import reveal_invisible, shorten

# Each takes two of the tab's hundred blocks.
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
    unjudged: int  # changes
    failure: str  # the cause, if its last check failed
    held: bool  # its messages wait for its owner's consent to the channel's readers


@dataclass(frozen=True)
class HomeTab:
    now: datetime
    zone: str
    slack_url: str
    worker_alive: bool
    cards: list[LocatedCard]
    has_all_cards: bool  # false if Slack would not list the person's channels
    watches: list[ListedWatch]
    refused: list[tuple[Mandate, str]]  # new watches that ended at their first check, with the cause
    tasks: list[tuple[Task, Json | None]]  # with its line
    spend: str


def render_home(home: HomeTab, answer: Rendered | None) -> Json:
    """`answer` is what the last button had to say."""
    ailing_first = sorted(home.watches, key=lambda listed: (_rank(listed, home.now), -listed.mandate.id))
    said = [block for block in answer.blocks if block["type"] != "actions"][:MAX_REPLY_BLOCKS] if answer else []
    blocks = [
        None if home.worker_alive else paragraph(bold(NO_WORKER_TEXT)),
        *said,
        rich_text(*(_refusal_line(mandate, cause) for mandate, cause in home.refused[-MAX_REFUSED:])),
        *_section(
            "Waiting for you",
            [_card_blocks(home, one) for one in home.cards],
            MAX_CARDS,
            "No card waits for you." if home.has_all_cards else "No card of your own watches waits for you.",
            "/watch log",
        ),
        None
        if home.has_all_cards
        else footnote("Slack is busy, so the cards of other people's watches are missing here."),
        *_section(
            "Your watches",
            [_watch_blocks(home, listed) for listed in ailing_first],
            MAX_WATCHES,
            "You have none yet.",
            "/watch list",
        ),
        button_row(button("New watch", "home:new", "new", "primary"), _home_button("Refresh", "watch", "")),
        *(
            _section("Your tasks", [_task_blocks(*one) for one in home.tasks], MAX_TASKS, "", "/task list")
            if home.tasks
            else []
        ),
        _DIVIDER,
        header("Spend"),
        paragraph(home.spend),
        button_row(_home_button("Details", "watch", "cost")),
    ]
    return {"type": "home", "blocks": [block for block in blocks if block]}


def render_home_error(why: str) -> Json:
    return {"type": "home", "blocks": [paragraph(why)]}


def _rank(listed: ListedWatch, now: datetime) -> int:
    """A watch that was just made comes first, so that it is on the tab however many others there are."""
    watch = listed.watch
    if watch and now - watch.created_at < NEW_WATCH_AGE and watch.checks <= 1:
        return 0
    if watch is None or watch.failing_since or listed.unjudged or listed.held:
        return 1
    return 2 if condition_met_since(watch) else 3


def _refusal_line(mandate: Mandate, cause: str) -> Json | None:
    source = link(mandate.spec.link, shorten(reveal_invisible(watch_name(mandate.spec)), 100))
    return line("⚠️ I did not set up a watch on ", source, f": {shorten(reveal_invisible(cause), 400)}")


def _section(name: str, rows: list[list[Json | None]], most: int, if_none: str, command: str) -> list[Json | None]:
    more = footnote(f"And {len(rows) - most:,} more: see `{command}`.") if rows[most:] else None
    return [
        _DIVIDER,
        header(name),
        *(block for row in rows[:most] for block in row),
        more if rows else paragraph(if_none),
    ]


def _card_blocks(home: HomeTab, placed: LocatedCard) -> list[Json | None]:
    """It is approved where it is shown whole."""
    card = placed.card
    url = permalink(home.slack_url, placed.place)
    expires = f" · expires {format_time(card.expires_at, home.zone)}" if card.expires_at else ""
    about = line(
        bold(card.proposal.action.heading()),
        " for ",
        *watch_title(card.mandate),
        " in ",
        *channel_mention(card.mandate.channel),
        expires,
        " · ❄️ Watchgate is frozen, so nothing runs until it is thawed" if card.frozen else None,
    )
    return [
        rich_text(about, quote(*proposal_summary(card, 120)[1:])),
        button_row(button("Open the card", "home:link", "link") | {"url": url}) if url else None,
    ]


def _watch_blocks(home: HomeTab, listed: ListedWatch) -> list[Json | None]:
    mandate = listed.mandate
    watch = listed.watch
    id_ = mandate.id
    paused = watch is not None and watch.state == "paused"
    reading = shorten(reveal_invisible(" ".join(watch.reading.split())), 90) if watch else ""
    steering = (
        [_home_button("Resume", "watch", f"resume {id_}")]
        if paused
        else [
            _home_button("Snooze 1 hour", "watch", f"snooze {id_} 1h"),
            _home_button("Pause", "watch", f"pause {id_}"),
        ]
    )
    return [
        rich_text(
            line(*watch_title(mandate), f" · {watch_status(watch, listed.unjudged, home.zone, listed.held)}"),
            line(*spec_summary(mandate)),
            quote(shorten(reveal_invisible(listed.failure), 300) or reading),
        ),
        button_row(_home_button("Why", "watch", f"why {id_}"), *steering),
    ]


def _task_blocks(task: Task, about: Json | None) -> list[Json | None]:
    verb = "resume" if task.paused or task.state is TaskState.BLOCKED else "pause"
    switch = _home_button(verb.capitalize(), "task", f"{verb} #{task.label}|{task.steering.switches}")
    return [rich_text(about), button_row(_home_button("Show", "task", f"show #{task.label}"), switch)]


def _home_button(label: str, about: str, text: str) -> Json:
    return button(label, f"home:{label.split()[0].lower()}", f"{about} {text}")
