"""Who and what is in the playground, and the commands that it suggests."""

# No id of Slack's has an underscore, so these are nobody's in a real workspace.
APPROVER, TEAMMATE = "U_APPROVER", "U_TEAMMATE"
USERS = {APPROVER: "approver", TEAMMATE: "teammate"}
CHANNELS = {"C_PURCHASING": "purchasing", "C_GENERAL": "general"}

# What each does, and the command. The page's tour begins with the first.
EXAMPLES = [
    (
        "Order when the price falls",
        '/watch {shop}/item select ".price" when below 100 every 1m then call shop',
    ),
    ("Tell me about any change", "/watch {shop}/item every 1m"),
    ("Follow a feed", "/watch {shop}/feed.xml every 1m"),
    ("Read one field of JSON", '/watch {shop}/item.json select "price" when above 150 every 1m'),
    ("Announce it, once approved", '/watch {shop}/item select ".price" every 1m then post in #general'),
    ("List the watches", "/watch list"),
    ("See all commands", "/watch help"),
]


def example_commands(shop_url: str) -> list[dict[str, str]]:
    return [{"meaning": meaning, "command": command.replace("{shop}", shop_url)} for meaning, command in EXAMPLES]
