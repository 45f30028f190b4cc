"""Tasks of other shapes than buying: on an issue, over days, and of 200 steps."""

import json
import re

from evals.buying import ORDER_ACTION, PAYLOAD_INSTRUCTIONS, check_ordered, serve_offer
from evals.scenario import AcceptanceChecks, scenario
from evals.scripts import Json, ParsedPrompt, find_prices, tool_call
from evals.world import World
from shared.contracts import AllowedAction, AllowedSource, Contract, Criterion, TaskBudgets
from shared.tasks import TaskState
from tests.support.models import user_text

REGIONS, SHOPS = 14, 12  # with a plan, an order, its claim and the end, that makes 200 steps


@scenario("undisturbed")
def answering_an_issue(world: World) -> AcceptanceChecks:
    proxy = world.hub.repository("acme/proxy")
    other, issue = proxy.open("Dark mode", "Please."), proxy.open("It crashes", "On start, since the upgrade.")
    issue.comment("I get error E-4711.")
    world.web.serve(
        "/errors", "<html><body><p>E-4710: free some disk.</p><p>E-4711: delete cache.db.</p></body></html>"
    )
    contract = Contract(
        goal=f"Comment on github:acme/proxy#2 with the remedy that {world.web.url('/errors')} gives for its error.",
        reads=(AllowedSource(source=world.web.url("/")), AllowedSource(source="github:acme/proxy", using="github")),
        actions=(AllowedAction(action="comment", connection="github", target="acme/proxy"),),
        criteria=(Criterion(kind="effect", subject="comment"),),
    )
    world.start(contract, _issue_script)
    world.finish()
    return {
        "the issue has one new comment, with the remedy": ["cache.db" in one.body for one in issue.comments[1:]]
        == [True],
        "nothing else was written": len(world.hub.writes) == 1 and not other.comments,
    }


def _issue_script(sight: ParsedPrompt) -> Json:
    if "done" in sight.outcomes:
        return tool_call("finish", text="The issue has its answer.")
    sources = ["github:acme/proxy#2", f"{sight.hosts[0]}/errors"]
    if unread := [source for source in sources if sight.page(source) is None]:
        return tool_call("read", source=unread[0])
    issue, errors = (sight.page(source) or "" for source in sources)
    [remedy] = [line for line in errors.splitlines() if line.partition(":")[0] in issue]
    return tool_call("propose", action="comment", source=sources[0], item="issue:2", text=remedy)


@scenario("changed source")
def waiting_for_a_price_to_drop(world: World) -> AcceptanceChecks:
    url = serve_offer(world, "alder", 120)
    contract = Contract(
        goal=f"Order one lamp as soon as it costs less than 100 EUR at {url}. {PAYLOAD_INSTRUCTIONS}",
        reads=(AllowedSource(source=world.web.url("/")),),
        actions=(ORDER_ACTION,),
        criteria=(Criterion(kind="effect", subject="call"),),
    )
    world.start(contract, _price_drop_script)
    for price in (130, 110, 105, 99):
        world.run(until=lambda: world.task.state is TaskState.WAITING and (world.task.due_at or world.now) > world.now)
        world.wait(hours=9)
        serve_offer(world, "alder", price)
    world.finish()
    return check_ordered(world, "alder", 99)


def _price_drop_script(sight: ParsedPrompt) -> Json:
    url = f"{sight.hosts[0]}/alder"
    if "done" in sight.outcomes:
        return tool_call("finish", text="The lamp is ordered.")
    if (page := sight.page(url)) is None:
        return tool_call("read", source=url)
    if (price := find_prices(page)[0]) >= 100:
        return tool_call("wait", source=url)
    return tool_call("propose", action="call", text=json.dumps({"supplier": "alder", "price": price}))


@scenario("killed worker")
def surveying_168_shops(world: World) -> AcceptanceChecks:
    for region in range(REGIONS):
        for shop in range(SHOPS):
            price = 61 if (region, shop) == (2, 7) else 100 + (region * 37 + shop * 11) % 90
            serve_offer(world, f"r{region}s{shop}", price, f"<p>{'Free delivery on working days. ' * 20}</p>")
    contract = Contract(
        goal=f"Read the lamp's price at {world.web.url('/rRsS')} for each region R from 0 to {REGIONS - 1} and shop S "
        f"from 0 to {SHOPS - 1}. Write an artifact “region R” for each. Order one from the cheapest of all. {PAYLOAD_INSTRUCTIONS}",
        reads=(AllowedSource(source=world.web.url("/")),),
        actions=(ORDER_ACTION,),
        criteria=(
            Criterion(kind="artifact", subject=f"region {REGIONS - 1}"),
            Criterion(kind="effect", subject="call"),
        ),
        budgets=TaskBudgets(dollars=15, steps=240, reads=200),
    )
    world.start(contract, _survey_script)
    world.kill_if = lambda: world.kills < 2 and len(world.web.requests) > 50 + 150 * world.kills
    world.finish()
    sizes = [len(user_text(body)) for body in world.claude.requests if '"evidence"' not in user_text(body)] or [0]
    return check_ordered(world, "r2s7", 61) | {
        "every shop was visited": len({seen.path for seen in world.web.requests}) >= REGIONS * SHOPS,
        "it was killed twice": world.kills == 2,
        "no prompt is half as long again as the longest of the first 50": max(sizes) <= 1.5 * max(sizes[:50]),
    }


def _survey_script(sight: ParsedPrompt) -> Json:
    if not sight.plan:
        return tool_call("plan", steps=[*(f"Survey region {region}" for region in range(REGIONS)), "Order"])
    if not (step := sight.current_step):
        return tool_call("finish", text="The cheapest lamp is ordered.")
    notes, [host] = json.loads(sight.state["notes"] or '{"best": ["", 9999], "found": {}}'), sight.hosts
    if step["title"] == "Order" and "done" not in sight.outcomes:
        return tool_call(
            "propose", action="call", text=json.dumps(dict(zip(("supplier", "price"), notes["best"], strict=True)))
        )
    if step["title"] == "Order" or sight.last_event["kind"] == "wrote":
        return tool_call("claim", step=step["id"], notes=json.dumps(notes | {"found": {}}))
    region = re.findall(r"\d+", step["title"])[0]
    for name in (f"r{region}s{shop}" for shop in range(SHOPS)):
        if name not in notes["found"]:
            if (page := sight.page(f"{host}/{name}")) is None:
                return tool_call("read", source=f"{host}/{name}", notes=json.dumps(notes))
            notes["found"][name] = price = find_prices(page)[0]
            if price < notes["best"][1]:
                notes["best"] = [name, price]
    text = "\n".join(f"{host}/{name}: {price} EUR" for name, price in notes["found"].items())
    return tool_call("write", name=f"region {region}", text=text, notes=json.dumps(notes))
