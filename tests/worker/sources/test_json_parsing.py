import json
import random
from decimal import Decimal

import pytest

from shared.reading.errors import SourceError, SourceMissingError
from shared.watches import Condition, Spec
from worker.sources.json import JsonSource
from worker.web.client import Document

URL = "https://api.example/state"
DROPS = Condition(test="drops")
SAMPLE = json.dumps(
    {
        "status": "ok",
        "a": [{"b": 1}, {"b": False}, {"c": None}],
        "odd.key": {"x.y": 0, "two words": "", "a/b": [], "$ref": 2.50, "0": "zero", 'q"': 3},
        "odd": {"other": 1},
    }
)


def document(body, media_type="application/json"):
    return Document(URL, headers={"content-type": media_type}, body=body if isinstance(body, bytes) else body.encode())


def read(body, **clauses):
    return JsonSource().read(document(body), Spec(source=URL, **clauses))


def text(body, **clauses):
    return JsonSource().text(read(body, **clauses).items, Spec(source=URL, **clauses))


@pytest.mark.parametrize(
    "body", ['{"a": 1}', "\ufeff {}", "[]", "[1, 2]", '["a"]', '[[{"a', ')]}\',\n{"a": 1}', "[1]".encode("utf-16")]
)
def test_json_is_recognised_by_its_content(body):
    assert JsonSource().can_read(document(body, "text/html"))


@pytest.mark.parametrize(
    "body", ["[2027-01-01] up", "[INFO] up", "[main]\na=1", "[1] A note", "{{ x }}", "{\\rtf1", "5"]
)
def test_text_that_only_starts_with_a_bracket_is_not_json(body):
    assert not JsonSource().can_read(document(body, "text/plain"))
    assert JsonSource().can_read(document(body, "application/problem+json"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252"])
@pytest.mark.parametrize("prefix", ["", ")]}'\n", "while(1);", "for (;;);"])
def test_encodings_and_xssi_prefixes_make_no_difference(encoding, prefix):
    assert text(f'{prefix}{{"hub": "Köln"}}\r\n'.encode(encoding)) == "hub: Köln"


def test_json_lines_are_a_list():
    assert text('{"n": 1}\r\n\r\n{"n": 2}\n', select="[-1].n") == "2"
    single_line = JsonSource().read(document('{"n": 1}', "application/x-ndjson"), Spec(source=URL))
    assert single_line.items == read('[{"n": 1}]').items


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (" ", "is empty"),
        ('{"a": [1, 2', "is cut off"),
        ('{"a": 1}\n{"a": "x', "is cut off"),
        ('{"a": 1}{"a": 2}', "not valid JSON"),
        ('{\n"a": nope}', r"line 2, column 6"),
        ("<html>Bad gateway</html>", "not valid JSON"),
        ("1e" + "9" * 30, "too large"),
        ("[" * 201 + "]" * 201, "limit of 200 levels"),
        ("[" * 100_000, "limit of 200 levels"),
    ],
    ids=lambda value: value[:20],
)
def test_invalid_json_is_a_failure(body, cause):
    with pytest.raises(SourceError, match=cause):
        read(body)


@pytest.mark.parametrize(
    ("path", "value"),
    [
        *((path, "ok") for path in ("status", ".status", "$.status", "['status']", "[“status”]", "/status")),
        *((path, "1") for path in ("a[0].b", "a.0.b", "$.a[0]['b']", "/a/0/b", ".a.[0].b", "a[-3].b", "odd.other")),
        *((path, "1\nfalse") for path in ("a[*].b", "a[].b", "a.*.b")),
        ("a[1].b", "false"),
        ("a[-1].c", "null"),
        ('["odd.key"]["x.y"]', "0"),
        ("odd.key.x.y", "0"),
        ('."odd.key".two words', ""),
        ("/odd.key/a~1b", "[]"),
        ("odd.key.a/b[*].name", "[]"),
        ("odd.key.$ref", "2.5"),
        ("odd.key.0", "zero"),
        ('odd.key["q\\""]', "3"),
        ("odd", "other: 1"),
    ],
)
def test_a_path_selects_its_value(path, value):
    assert text(SAMPLE, select=path) == value


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("staus", "the top level has no “staus”. The keys there are: status, a, odd.key, odd. Did you mean “status”?"),
        ("a[0].B", "“a[0]” has no “B”. The keys there are: b. Did you mean “b”?"),
        ("a[*].z", "“a[*]” has no “z”. The keys there are: b."),
        ("a[3]", "“a” is a list of 3 elements."),
        ("a.b", "“a” is a list of 3 elements. Did you mean “a[*].b”?"),
        ("a[2].c.d", "“a[2].c” is null."),
        ("a[?(@.name=='x')].b", "nothing in “a” matches [?(@.name=='x')]."),
        ("a[?(@.b==1)].z", "“a[*]” has no “z”. The keys there are: b."),
        ("z[?(@.b)]", "the top level has no “z”. The keys there are: status, a, odd.key, odd."),
        ("$..z", "there is no “z” at any depth."),
    ],
)
def test_a_missing_path_says_what_is_there(path, cause):
    with pytest.raises(SourceMissingError) as raised:
        read(SAMPLE, select=path)
    assert str(raised.value) == f"“{path}” is not in the JSON: {cause}"


@pytest.mark.parametrize("path", ["a[", "a...b", "a..", "a[?(@.b==)]", "a[?(@.b=~/(/)]", "a]", '["\\x"]', "a."])
def test_an_invalid_path_is_a_permanent_error_and_not_a_missing_value(path):
    with pytest.raises(SourceError, match="not a JSON path") as raised:
        read(SAMPLE, select=path)
    assert raised.value.permanent
    assert not isinstance(raised.value, SourceMissingError)


@pytest.mark.parametrize(
    ("written", "number"),
    [
        ("1.299", "1.299"),
        ('"1.299"', "1.299"),
        ('"1.299,00 €"', "1299"),
        ("0", "0"),
        ("-5e3", "-5000"),
        ("[7]", "7"),
        ('{"result": 7}', "7"),
    ],
)
def test_a_number_is_read_exactly(written, number):
    assert read(f'{{"n": {written}}}', select="n", condition=DROPS).amount.number == Decimal(number)


@pytest.mark.parametrize(
    "written",
    ["null", "true", "false", '""', '"n/a"', "[]", "{}", "[1, 2]", '{"a": 1}', "1e999999", "NaN", '"2027-01-05"'],
)
def test_a_value_that_is_not_a_number_fails_instead_of_reading_as_zero(written):
    with pytest.raises(SourceError, match=r"not (a|one) number"):
        read(f'{{"n": {written}}}', select="n", condition=DROPS)


def test_a_wrong_key_field_is_a_permanent_error():
    with pytest.raises(SourceError, match="Did you mean “sku”") as raised:
        read('{"errors": [], "goods": [{"sku": 1}]}', by="skus")
    assert raised.value.permanent
    with pytest.raises(SourceError, match="needs a list"):
        read('{"sku": 1}', by="sku")
    assert text('{"goods": [], "links": [{"rel": "self"}]}', by="sku") == "goods: []\nlinks[0].rel: self"


def test_the_element_limit_applies_only_when_elements_are_tracked():
    body = json.dumps(list(range(10_001)))
    assert read(body).summary.startswith("10,001 elements\n0\n1")
    with pytest.raises(SourceError, match="limit of 10,000 list elements"):
        read(body, new_only=True)


def test_characters_that_a_database_cannot_store_are_replaced():
    assert text(r'{"a\ud83d": "x\u0000\ud83d"}') == '["a\\ud83d"]: x\ufffd\ufffd'


def test_each_named_value_is_the_one_at_its_path():
    rng = random.Random(13)
    named_count = 0
    for _ in range(300):
        regions = {
            region: [
                {"id": rng.choice([1, "1", 2, 3, 4, 5]), rng.choice("sssx"): f"{region} {index}"}
                for index in range(rng.randrange(3))
            ]
            for region in rng.sample(["us", "eu", "asia"], 2)
        }
        regions["home"] = [{"id": 1, "s": "home 0"}]
        spec = Spec(source=URL, select="*[*].s", condition=Condition(test="not", words=("ok",)))
        values = JsonSource().named_values(JsonSource().read(document(json.dumps(regions)), spec).items, spec)
        if values is not None:
            named_count += 1
            assert values == {
                f"{region}[id={element['id']}].s": element["s"]
                for region in regions
                for element in regions[region]
                if "s" in element
            }
    assert 100 < named_count < 300


SHOP = """{"limit": 10, "all items": [
    {"id": 9007199254740993, "name": "Tea [1]", "price": 0.1, "sizes": [1, 2], "sale": true},
    {"id": 9007199254740992, "name": "Köln’s", "price": 12.50, "sizes": [], "sale": false},
    {"id": 3, "name": "a=b", "price": NaN}
]}"""


@pytest.mark.parametrize(
    ("step", "prices"),
    [
        ("[?(@.name=='Tea [1]')]", "0.1"),
        ('[?@.name == "Tea [1]"]', "0.1"),
        ("[?(@['name']=='Tea [1]')]", "0.1"),
        (".[?(@.name==‘Tea [1]’)]", "0.1"),
        ("[?(@.name===“Köln’s”)]", "12.5"),
        ("[?(@.name='a=b')]", "NaN"),
        ("[?name=='a=b']", "NaN"),
        ("[name=Köln’s]", "12.5"),
        ("[id=3]", "NaN"),
        ("[?(@.id==9007199254740993)]", "0.1"),
        ("[?(@.price==0.1)]", "0.1"),
        ("[?(@.price>=1.25e1)]", "12.5"),
        ("[?(@.price<$.limit)]", "0.1"),
        ("[?(@.price>0 && @.sale!==true)]", "12.5"),
        ("[?(@.sale==1)]", "[]"),
        ("[?(!@.sizes)]", "NaN"),
        ("[?(2 in @.sizes)]", "0.1"),
        ("[?length(@.sizes)==0]", "12.5"),
        ("[?(@.name=~/tea.*/i)]", "0.1"),
        ("[?search(@.name, 'öl')]", "12.5"),
        ("[?(@.price>99)]", "[]"),
        ("[:2]", "0.1\n12.5"),
        ("[0,-1]", "0.1\nNaN"),
        (".", "0.1\n12.5\nNaN"),
    ],
)
def test_a_filter_selects_its_values(step, prices):
    assert text(SHOP, select=f"$.all items{step}.price") == prices


def test_several_keys_can_be_selected():
    assert text(SHOP, select="['all items'][0]['name','price']") == "Tea [1]\n0.1"


def test_a_filter_gives_a_number_or_nothing_yet():
    assert read(SHOP, select="$..[?(@.sale==false)].price", condition=DROPS).amount.number == Decimal("12.5")
    with pytest.raises(SourceMissingError, match="nothing matches"):
        read(SHOP, select="all items[?(@.price>99)]", condition=Condition(test="exists"))


def test_nan_and_infinity_are_values():
    body = '[NaN, Infinity, -Infinity, {"n": 7}]'
    assert JsonSource().can_read(document(body, "text/plain"))
    assert text(body) == "NaN\nInfinity\n-Infinity\n[3].n: 7"
    assert read(body, select="[3].n", condition=DROPS).amount.number == 7
