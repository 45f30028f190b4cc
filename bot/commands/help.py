"""`/watch help`."""

from bot.drawing.blocks import Json, Rendered, bold, code, line, render, rich_text, trusted_markup

HELP_EXAMPLES = {
    "/watch example.com/news every 1h": "when the page, feed, JSON, PDF or CSV changes",
    "/watch shop.example/item when below 100": "when the price falls below 100",
    '/watch shop.example/item select ".stock" when gone "sold out" once': "when those words are gone",
    '/watch example.com/feed.xml when contains "outage" or "incident"': "new items with those words",
    "/watch api.example.com/health when down every 2m": "when it is down, and when it is up again",
    '/watch shop.example/item select ".price" when below 100 every 10m then call shop': "a card to approve",
    '/watch mail:support if "the customer may leave" then reply': "a model judges, and drafts a reply to approve",
    "/watch github:acme/app releases": "also issues, pulls, and Notion links",
}
HELP_CLAUSES = {
    "What": '`select "…"` `ignore "…"` `with links` `with edits` `new only` `by "id"` `in browser` `using NAME`',
    "When": '`below N` `above N` `drops` `contains "…"` `gone "…"` `is "…"` `not "…"` `exists` `down`',
    "How often": '`every 10m` `every weekday at 9am` `cron "0 7 * * 1"` `adaptive 1m to 1d`',
    "How long": "`once` `until 3 Feb` `for 3 days`",
    "Tell": '`in #channel` `in digest` `ping @someone` `named "…"`',
    "Act": "`then call NAME` `then post in #channel` `then email ADDRESS` `then reply` `then comment` `then update`",
}
HELP_COMMANDS = {
    "/watch": "a form for a new watch",
    "/watch list": "your watches and your channels'",
    "/watch show 1": "what it reads, and its last checks",
    "/watch why 1": "why it told, or kept silent",
    "/watch check 1": "look now",
    "/watch edit 1 every 5m": "change it, keeping its history",
    '/watch edit 1 unignore "…"': "remove one ignore rule",
    '/watch try 1 if "…"': "what another rule would have told, and cost",
    "/watch memory 1": "what the model remembers",
    "/watch cost": "what the model has cost",
    "/watch digest weekdays at 9am": "a summary for this channel; also `now` and `off`",
    "/watch quiet 22:00 to 7:00": "hold back all but urgent alerts here",
    "/watch snooze 1 30m": "also `pause` and `resume`",
    "/watch give 1 to @someone": "hand it over",
    "/watch delete 1": "end it",
    "/watch log": "what waits, and who approved what",
    "/watch freeze": "for admins: stop all actions until `thaw`",
    "/task help": "longer work, under a contract and budgets",
}


def render_help() -> Rendered:
    def section(heading: str, entries: dict[str, str]) -> Json | None:
        return rich_text(
            line(bold(heading)),
            *(line(code(typed), "  ", *trusted_markup(meaning)) for typed, meaning in entries.items()),
        )

    clauses = (line(f"{part}: ", *trusted_markup(forms)) for part, forms in HELP_CLAUSES.items())
    return render(
        section("Watch something", HELP_EXAMPLES),
        rich_text(line(bold("Clauses, in any order")), *clauses),
        section("Steer, by number or name", HELP_COMMANDS),
    )
