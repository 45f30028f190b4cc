import io
import json
import zipfile

import pytest

from cli.import_export.entries import regex_to_texts, to_json_path

JOBS = r"""
# Our jobs
name: 2024
url: https://a.example/
filter:
  - element-by-id: main
  - css: {selector: .price, exclude: del}
  - html2text:
  - grepi: 'Updated.*ago|Visitors'
diff_filter:
  - grep: '^[@+]'
---
navigate: https://b.example/
filter: 'xpath://h1,strip'
enabled: false
---
url: https://c.example/api
headers: {Authorization: Bearer SECRET}
cookies: {session: SECRET}
filter: [{jq: '.items[] | .name'}, {shellpipe: grep SECRET}, {grep: 'v\d'}]
---
command: curl -u me:SECRET localhost
---
url: https://me:SECRET@d.example/
---
url: https://e.example/
data: password=SECRET
---
url: https://f.example/
headers: {Cookie: "SECRET
---
url: https://g.example/
url: https://h.example/
--- !!python/object/apply:builtins.print [SECRET]
"""

SETTINGS = {
    "requests": {"time_between_check": {"hours": 2, "minutes": None}},
    "application": {"fetch_backend": "html_requests", "global_ignore_text": [], "password": "SECRET"},
}
TAG = {"title": "shops", "ignore_text": ["Advert"]}
RESTOCK = {"in_stock_processing": "off", "follow_price_changes": True, "price_change_min": 1.299}
WATCHES = {
    "a": {"url": "https://a.example/", "title": None, "time_between_check": {"days": 9}},
    "b": {
        "url": "https://b.example/",
        "title": "Shop",
        "tags": ["t"],
        "include_filters": [".a", "#b"],
        "ignore_text": ["Updated", r"/\d+ views/i"],
        "trigger_text": ["/In stock|Available/i"],
        "text_should_not_be_present": ["Sold out"],
        "time_between_check": {"hours": 1, "minutes": 30},
        "time_between_check_use_default": False,
        "paused": True,
        "fetch_backend": "html_webdriver",
        "check_unique_lines": True,
    },
    "c": {"url": "https://c.example/", "include_filters": ["json:$.a[0]"], "headers": {"Cookie": "SECRET"}},
    "d": {"url": "https://d.example/", "processor": "restock_diff"},
    "e": {"url": "https://e.example/?key=SECRET", "method": "POST", "body": "SECRET"},
}
WATCHES = {uuid: {"time_between_check_use_default": True} | watch for uuid, watch in WATCHES.items()}
OLDER = {
    "watching": WATCHES | {"d": WATCHES["d"] | {"restock_settings": RESTOCK}},
    "settings": SETTINGS | {"application": SETTINGS["application"] | {"tags": {"t": TAG}}},
}
NEWER = {
    "changedetection.json": {"settings": SETTINGS},
    "url-watches.json": {"watching": {"z": {"url": "https://deleted-since.example/"}}},
    "t/tag.json": TAG,
    "d/restock_diff.json": {"restock_diff": RESTOCK},
    **{f"{uuid}/watch.json": watch for uuid, watch in WATCHES.items()},
}


def zipped(files, folder=""):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in files.items():
            archive.writestr(folder + name, content if isinstance(content, str) else json.dumps(content))
    return data.getvalue()


def test_urlwatch_jobs_are_imported_or_reported_and_no_secret_is_printed(importer):
    result = importer.import_file(JOBS)
    assert importer.sentences() == [
        'https://a.example/ select "#main .price" ignore "*Updated*ago*" ignore "Visitors" new only named "2024"',
        'https://b.example/ select "//h1" in browser',
        'https://c.example/api select ".items[].name"',
    ]
    assert [entry["paused"] for entry in importer.exported()] == [False, True, False]
    expected = [
        ("line 3", "without the option “exclude” of css"),
        ("line 17", "headers or cookies", "“shellpipe”", r"grep “v\d”"),
        ("line 22", "runs a command"),
        ("line 24", "user name or password"),
        ("line 26", "sends data"),
        ("line 29", "not valid YAML"),
        ("line 32", "`---` missing"),
        ("line 34", "not a job"),
        ("3 imported, 0 there already (2 without some setting), 6 not carried over.",),
    ]
    for line, parts in zip(result.out.splitlines(), expected, strict=True):
        assert all(part in line for part in parts), line
    assert result.status == 1
    assert "SECRET" not in result.out + result.err


@pytest.mark.parametrize(
    "backup",
    [json.dumps(OLDER, indent=2), zipped({"url-watches.json": OLDER}), zipped(NEWER), zipped(NEWER, "backup/")],
    ids=["json", "older", "newer", "zipped again"],
)
def test_every_layout_of_changedetection_gives_the_same_watches(importer, backup):
    result = importer.import_file(backup)
    assert importer.sentences() == [
        "https://a.example/ every 2 hours",
        'https://b.example/ select ".a, #b" ignore "Updated" ignore "Advert" new only in browser '
        'when contains "In stock" or "Available" but not "Sold out" every 90 minutes named "Shop"',
        'https://c.example/ select "$.a[0]" every 2 hours',
        "https://d.example/ when below 1.2990 every 2 hours",
    ]
    assert [entry["paused"] for entry in importer.exported()] == [False, True, False, False]
    shop, headers, post, _ = result.out.splitlines()
    assert shop == r"watch 2 “Shop”: carried over as #2, but without the pattern to ignore “/\d+ views/i”."
    assert "without its headers or cookies" in headers
    assert post.startswith("watch 5 “https://e.example/”: not carried over")
    assert "SECRET" not in result.out + result.err


def test_an_omitted_setting_widens_a_watch_and_never_narrows_it(importer):
    watch = {
        "url": "https://a.example/",
        "include_filters": [".a", "//h1"],
        "trigger_text": ["plain", r"/v\d/"],
        "time_between_check": {"seconds": 20},
    }
    out = importer.import_file(json.dumps(watch)).out
    assert importer.sentences() == ["https://a.example/ every minute"]
    assert all(words in out for words in ("global settings", "its filters", "its trigger text", "its interval"))


def test_a_broken_file_in_the_archive_affects_only_its_watch(importer):
    result = importer.import_file(
        zipped(NEWER | {"a/watch.json": '{"url', "c/watch.json": {"url": "c.example", "paused": []}})
    )
    assert "watch 1 “a”: not carried over. Its JSON is not valid." in result.out
    assert "not carried over. It is not in changedetection.io's format (paused:" in result.out
    assert len(importer.sentences()) == 2


def test_the_limit_counts_unpacked_settings_and_not_snapshots(importer, monkeypatch):
    monkeypatch.setattr("cli.import_export.entries.MAX_BYTES", 1_000_000)
    assert "more than 1 MB" in importer.import_file(zipped(NEWER | {"a/watch.json": " " * 1_000_001})).err
    assert "4 imported" in importer.import_file(zipped(NEWER | {"a/snapshot.txt": " " * 1_000_001})).out


def test_only_plain_patterns_and_paths_are_translated():
    assert regex_to_texts(r"(?i)^.*v1\.2.*beta.*$", wildcards=True) == ["*v1.2*beta*"]
    assert regex_to_texts("(a|b c)", wildcards=False) == ["a", "b c"]
    assert not any(
        regex_to_texts(pattern, wildcards=True) for pattern in ("", ".*", "a|", "^a", r"\d", "a.b", "a?", "x(a|b)")
    )
    assert regex_to_texts("a.*b", wildcards=False) is None
    assert [to_json_path(query) for query in (".", '.a["b c"] | .[0]')] == ["", '.a["b c"].[0]']
    assert [to_json_path(query) for query in (".a | length", "$..a", ".a, .b", "$.a[?(@.b)]")] == [None] * 4
