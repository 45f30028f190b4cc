"""Sentences with tools survive an export, and are not taken for a table because of their commas and URLs."""

TRACKER = """
[connections.tracker]
kind = "http"
url = "https://tracker.example"
users = "everyone"
approvers = ["U01"]
tools.tickets = { effect = "read", path = "/${q}/${n}", params = { q = "string", n = "integer" } }
tools.page = { effect = "message", path = "/p", params = { text = "string" }, body = { text = "${text}" } }
"""
SENTENCES = [
    'tool:tracker/tickets(n=5, q="page") where "level" is "High" show "key", "a.name" when added',
    "https://a.example/x all pages then call tracker/page(text='${new} # \"b\"')",
    'tool:tracker/tickets(n=1, q="see https://a.example/a,B c") then call tracker/page',
]


def test_tools_are_imported_and_exported(importer):
    def use_home(name):
        importer.use_home(name)
        with (importer.home / "watchgate.toml").open("a") as file:
            file.write(TRACKER)

    use_home("first")
    assert "3 imported" in importer.import_file("\n".join(f"{sentence} hourly" for sentence in SENTENCES)).out
    assert importer.sentences() == SENTENCES
    exports = [importer.run("export").out, importer.run("export", "--sentences").out]
    for number, export in enumerate(exports):
        use_home(f"copy{number}")
        importer.import_file(export)
        assert importer.sentences() == SENTENCES
        assert "3 there already" in importer.import_file(export).out
