"""The Home tab."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.drawing.blocks import (
    Drawn,
    Json,
    body,
    bold,
    button,
    buttons,
    footnote,
    header,
    line,
    link,
    moment,
    place,
    quote,
    say,
)
from bot.drawing.cards import permalink
from bot.drawing.health import NO_WORKER, health
from bot.drawing.proposals import proposal_summary
from bot.drawing.watches import in_short, name_of, title
from bot.firing import met_since
from shared.mandates import Mandate
from shared.periods import PlacedCard
from shared.tables import Watch
from shared.tables.tasks import Task
from shared.tasks import TaskState
from shared.text import shorten, visible

# Each takes two of the tab's hundred blocks.
MOST_CARDS, MOST_WATCHES, MOST_TASKS, MOST_ANSWER = 8, 20, 8, 8
MOST_REFUSED = 5
JUST_MADE = timedelta(minutes=5)

_DIVIDER = {"type": "divider"}


@dataclass(frozen=True)
class Listed:
    mandate: Mandate
    watch: Watch | None
    unjudged: int  # changes
    failure: str  # the cause, if its last check failed
    held: bool  # its messages wait for its owner's consent to the channel's readers


@dataclass(frozen=True)
class Home:
    now: datetime
    zone: str
    slack_url: str
    worker_alive: bool
    cards: list[PlacedCard]
    all_cards: bool  # false if Slack would not list the person's channels
    watches: list[Listed]
    refused: list[tuple[Mandate, str]]  # new watches that ended at their first check, with the cause
    tasks: list[tuple[Task, Json | None]]  # with its line
    spend: str


def draw_home(home: Home, answer: Drawn | None) -> Json:
    """`answer` is what the last button had to say."""
    ailing_first = sorted(home.watches, key=lambda listed: (_rank(listed, home.now), -listed.mandate.id))
    said = [block for block in answer.blocks if block["type"] != "actions"][:MOST_ANSWER] if answer else []
    blocks = [
        None if home.worker_alive else say(bold(NO_WORKER)),
        *said,
        body(*(_refusal(mandate, cause) for mandate, cause in home.refused[-MOST_REFUSED:])),
        *_section(
            "Waiting for you",
            [_card(home, one) for one in home.cards],
            MOST_CARDS,
            "No card waits for you." if home.all_cards else "No card of your own watches waits for you.",
            "/watch log",
        ),
        None if home.all_cards else footnote("Slack is busy, so the cards of other people's watches are missing here."),
        *_section(
            "Your watches",
            [_watch(home, listed) for listed in ailing_first],
            MOST_WATCHES,
            "You have none yet.",
            "/watch list",
        ),
        buttons(button("New watch", "home:new", "new", "primary"), _does("Refresh", "watch", "")),
        *(
            _section("Your tasks", [_task(*one) for one in home.tasks], MOST_TASKS, "", "/task list")
            if home.tasks
            else []
        ),
        _DIVIDER,
        header("Spend"),
        say(home.spend),
        buttons(_does("Details", "watch", "cost")),
    ]
    return {"type": "home", "blocks": [block for block in blocks if block]}


def draw_closed(why: str) -> Json:
    return {"type": "home", "blocks": [say(why)]}


def _rank(listed: Listed, now: datetime) -> int:
    """A watch that was just made comes first, so that it is on the tab however many others there are."""
    watch = listed.watch
    if watch and now - watch.created_at < JUST_MADE and watch.checks <= 1:
        return 0
    if watch is None or watch.failing_since or listed.unjudged or listed.held:
        return 1
    return 2 if met_since(watch) else 3


def _refusal(mandate: Mandate, cause: str) -> Json | None:
    source = link(mandate.spec.link, shorten(visible(name_of(mandate.spec)), 100))
    return line("⚠️ I did not set up a watch on ", source, f": {shorten(visible(cause), 400)}")


def _section(name: str, rows: list[list[Json | None]], most: int, if_none: str, command: str) -> list[Json | None]:
    more = footnote(f"And {len(rows) - most:,} more: see `{command}`.") if rows[most:] else None
    return [_DIVIDER, header(name), *(block for row in rows[:most] for block in row), more if rows else say(if_none)]


def _card(home: Home, placed: PlacedCard) -> list[Json | None]:
    """It is approved where it is shown whole."""
    card, url = placed.card, permalink(home.slack_url, placed.place)
    expires = f" · expires {moment(card.expires_at, home.zone)}" if card.expires_at else ""
    about = line(
        bold(card.proposal.action.intent()),
        " for ",
        *title(card.mandate),
        " in ",
        *place(card.mandate.channel),
        expires,
        " · ❄️ Watchgate is frozen, so nothing runs until it is thawed" if card.frozen else None,
    )
    return [
        body(about, quote(*proposal_summary(card, 120)[1:])),
        buttons(button("Open the card", "home:link", "link") | {"url": url}) if url else None,
    ]


def _watch(home: Home, listed: Listed) -> list[Json | None]:
    mandate, watch = listed.mandate, listed.watch
    id_, paused = mandate.id, watch is not None and watch.state == "paused"
    reading = shorten(visible(" ".join(watch.reading.split())), 90) if watch else ""
    steering = (
        [_does("Resume", "watch", f"resume {id_}")]
        if paused
        else [_does("Snooze 1 hour", "watch", f"snooze {id_} 1h"), _does("Pause", "watch", f"pause {id_}")]
    )
    return [
        body(
            line(*title(mandate), f" · {health(watch, listed.unjudged, home.zone, listed.held)}"),
            line(*in_short(mandate)),
            quote(shorten(visible(listed.failure), 300) or reading),
        ),
        buttons(_does("Why", "watch", f"why {id_}"), *steering),
    ]


def _task(task: Task, about: Json | None) -> list[Json | None]:
    verb = "resume" if task.paused or task.state is TaskState.BLOCKED else "pause"
    switch = _does(verb.capitalize(), "task", f"{verb} #{task.label}|{task.steering.switches}")
    return [body(about), buttons(_does("Show", "task", f"show #{task.label}"), switch)]


def _does(label: str, about: str, text: str) -> Json:
    return button(label, f"home:{label.split()[0].lower()}", f"{about} {text}")
