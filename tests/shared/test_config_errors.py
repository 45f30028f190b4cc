"""An error in watchgate.toml names its line, and says what to write instead."""

import random
import tomllib

import pytest

from shared.config import load_config
from shared.errors import UserError
from shared.toml_lines import find_lines

CONNECTION = """# A comment with [brackets] and a "quote
[connections.Api]
kind = "http"
url = "https://a.example"
users = "everyone"

[connections.Api.tools.job]
effect = "read"
description = '''
[connections.Api.tools.t]
path = "not this one"'''
path = "/jobs/${id}"
params = { id = "string" }

[connections.Api.tools.t]
"""
READ = 'effect = "read"\n'
WRITE = 'effect = "record"\n'
MCP = WRITE + '[connections.m]\nkind = "mcp"\nusers = "everyone"\ncommand = "server"\n'
DONE = "done = 'a is 1'"
HERE = " # here"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('efect = "read" # here', "tools.t.efect is not a setting. Did you mean “effect”?"),
        ('effect = "write" # here', "t.effect: must be one of read, record"),
        (READ + 'url = "/x" # here', "Did you mean “path”?"),
        (READ + '"nextpage" = "n" # here', "Did you mean “next_page”?"),
        (READ + 'approvers = ["U1"] # here', "It belongs directly under [connections.Api]."),
        (READ + 'colour = "red" # here', "The settings here are method, path"),
        (READ + 'path = "/${p}"\nparams.p.type = "str" # here', "params.p: its type must be string, integer"),
        (READ + 'path = "/${p}"\nparams.p = { required = true } # here', "required unless it has a default"),
        (READ + 'path = "/${p}"\nparams.p.type = "string"\nparams.p.optinal = true # here', "Did you mean “optional”?"),
        (READ + 'params = { type = "object", properties = {} } # here', "a schema for each argument"),
        (READ + 'params.project = "string"\npath = "/${projcet}" # here', "Did you mean “project”?"),
        (READ + 'path = "/{p}"\nparams.p = "string" # here', "Put ${p} where it belongs."),
        (READ + "body = { a = 1 } # here", 'Add method = "POST".'),
        (READ + 'query.a = 1\nquery.at = "${page}" # here', "Set next_page"),
        (READ + 'show = [\n  "a",\n  3, # here\n]', "t.show: must be a text in quotation marks."),
        (WRITE + 'items = "data" # here', 'items does not go with effect = "record".'),
        (WRITE + 'undo = "DELETE /x" # here', 't.undo: must be a table, such as { method = "DELETE"'),
        (WRITE + '[connections.Api.tools.t.undo]\npath = "/x"\nmethd = "PUT" # here', "t.undo.methd is not a setting"),
        (WRITE + 'undo = { path = "/x/${id}" } # here', "A field of the answer is written ${result.id}."),
        (WRITE + 'undo = { tool = "job" } # here', "undo needs a tool that can write"),
        (WRITE + f'follow = {{ tool = "job", {DONE} }} # here', "follow's tool, job, needs `id`."),
        (WRITE + "follow = { tool = 'job', until = 'a is 1' } # here", "Did you mean “done”?"),
        (WRITE + f'follow.tool = "job"\nfollow.{DONE}\nfollow.within = 60 # here', "within: must be a length of time"),
        (WRITE + 'headers = { X = "${env.hunter2}" } # here', "not the secret itself"),
        (WRITE + 'headers = { X = "${API_KEY}" } # here', "is written ${env.API_KEY}."),
        (WRITE + "body.day = 2027-01-01 # here", "t.body.day: must be something that JSON can hold"),
        (WRITE + 'body = {"a": 1} # here', "with = in place of the colon"),
        (WRITE + "body = { a = ${a} } # here", "Put a placeholder in quotation marks"),
        (WRITE + "body = { # here\n a = 1\n}", "must be on one line"),
        (WRITE + 'ok = "state is "live"" # here', "in single ones"),
        (WRITE + 'description = """one # here\ntwo\npath = "/x"', "Unterminated string"),
        (WRITE + "``` # here", "Remove the lines with ```"),
        (WRITE + "description = “one” # here", "curly quotes"),
        (WRITE + '[connections.Api.tools."my tool"] # here\n' + WRITE, '"my tool" is not a valid name'),
        (
            WRITE + "[connections.Apii.tools.u] # here\n" + WRITE,
            "Apii] with a kind. Did you mean “api”?",
        ),
        (WRITE + '[connections.Api.login]\nurl = "https://a.example"\nfeilds = {} # here', "Did you mean “fields”?"),
        (WRITE + '[connections.Api.oauth]\ntoken_uri = "https://a.example" # here', "Did you mean “token_url”?"),
        (WRITE + '[connections.Api.oauth] # here\nclient_id = "a"', "connections.Api.oauth.token_url is required."),
        (MCP + 'tools = { a = "read" } # here', 'tools.a: must be a table, such as { effect = "read" }.'),
        (MCP + 'tools.a.effect = "read"\ntools.a.path = "/x" # here', "The settings here are effect"),
        (WRITE + '[models]\neffort = "low"\ndecide = ["nobody"] # here', "has no known price"),
    ],
)
def test_a_mistake_is_explained_with_its_line(tmp_path, text, message):
    path = tmp_path / "watchgate.toml"
    text = CONNECTION + text + "\n"
    path.write_text(text)
    with pytest.raises(UserError) as raised:
        load_config(path)
    [error] = str(raised.value).splitlines()
    line = text.partition(HERE)[0].count("\n") + 1
    assert error.startswith(f"{path}, line {line}: ")
    assert message in error
    assert "hunter2" not in error
    assert "(request)" not in error


def test_several_mistakes_are_listed_in_the_order_of_the_file(tmp_path):
    path = tmp_path / "watchgate.toml"
    path.write_text("[retention]\nchecks_days = 1\n[policy]\ncard_days = 0\n")
    with pytest.raises(UserError, match=r"line 2: retention.checks_days: .*\n.*line 4: policy.card_days: must be"):
        load_config(path)


def test_fields_may_be_listed_with_commas(tmp_path):
    path = tmp_path / "watchgate.toml"
    path.write_text(CONNECTION + READ + 'show = "key, title"')
    assert load_config(path).connections["api"].tools["t"].show == ("key", "title")


def test_every_value_of_any_file_has_its_line():
    """Each number in a generated file is the number of its own line."""
    generator = random.Random(3)
    texts = [
        '"a # ] \\" ="',
        "'[b]\\'",
        '"""\n[c]\n"x" = \\"""\\\n """""',
        "'''\n{ ''d = 1'''''",
        "1979-05-27 07:32:00Z",
    ]

    def key(name):
        return generator.choice([name, f'"{name}.x"', f"'{name} ='", f"{name} . y", f'"\\u00e9{name}".z'])

    def value(depth):
        children = [value(depth - 1) for _ in range(generator.randrange(3) if depth else 0)]
        table = ", ".join(f"{key(f'k{index}')} = {child}" for index, child in enumerate(children))
        array = "".join(f"{child}, # ]\n" for child in children)
        return generator.choice(["@", generator.choice(texts), f"{{{table}}}", f"[{array}]"])

    def numbers(found, path=()):
        if isinstance(found, dict | list):
            for step, child in found.items() if isinstance(found, dict) else enumerate(found):
                yield from numbers(child, (*path, step))
        elif isinstance(found, int):
            yield path, found

    for _ in range(100):
        headers = ["", f"[ {key('t')} ]", "[[many]]", "[many.inner]", "[[many]]", "[[many.inner]]", "[[many.inner]]"]
        lines = "".join(f"{header}\n{key('a')} = {value(3)} # '\nb = @\n" for header in headers).split("\n")
        text = "\n".join(line.replace("@", str(number)) for number, line in enumerate(lines, 1))
        expected = dict(numbers(tomllib.loads(text)))
        found = find_lines(text)
        assert {path: found[path] for path in expected} == expected
