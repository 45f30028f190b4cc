import fcntl
import io
import json
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest
from sqlmodel import select

from bot import watches
from bot.digests.schedules import DAILY
from gate import states
from gate.store import Gate
from shared.config import Config
from shared.settings import load_settings
from shared.tables import open_main_database
from shared.tables.digests import DigestRow, DigestSchedule
from shared.values import utcnow
from tests.support.waiting import eventually

THREE_WATCHES = "a.example\nb.example for 3 days\nc.example every 10m\n"
EVERY_CLAUSE = (
    'https://shop.example/orders/a?b=1&c=2 select "//a[@id="x"]" ignore "a # b", "Größe &amp; <b>" with links '
    'with edits new only by "id" in browser using shop when contains "a" or "b" but not "c" for at least 10m '
    'every weekday at 9am Europe/Berlin once for 30 days ping me <!here> named "Büro “A”" then call shop'
)


def load_watches(*ids):
    db = open_main_database(load_settings().main_database)
    by_id = watches.load_watches(db, list(ids))
    db.engine.dispose()
    return by_id


def delete_watch(number):
    with Gate(load_settings(), Config()).write() as tx:
        states.end_mandate(tx, tx.mandate(number), "it was deleted", "U01")


def export_line(sentence, **fields):
    return json.dumps({"version": 1, "owner": "U01", "channel": "C01", "sentence": sentence, **fields}) + "\n"


def test_an_import_is_recorded_as_done_by_the_operator_and_announces_nothing(importer):
    result = importer.import_file(THREE_WATCHES)
    assert result.status == 0
    assert result.out == "3 imported, 0 there already, 0 not carried over.\n"
    assert "Importing" in result.err
    assert [(row.state, row.announce) for row in load_watches(1, 2, 3).values()] == [("active", None)] * 3
    with closing(sqlite3.connect(importer.home / "gate.db")) as db:
        actors = [json.loads(body)["facts"]["by"] for (body,) in db.execute("select body from ledger")]
    assert actors == ["operator"] * 3
    assert "intact: 3 entries" in importer.run("ledger", "verify").out


def test_an_import_sets_up_the_digest_that_its_watches_need(importer):
    lines = "a.example in digest\nb.example in digest\nc.example in <#C02>\n"
    assert importer.import_file(lines, "--user", "U01", "--channel", "C01", "--zone", "Asia/Tokyo").status == 0
    with open_main_database(load_settings().main_database) as db, db.read() as session:
        [digest] = session.exec(select(DigestRow)).all()
    assert digest.channel == "C01"
    assert digest.timetable == DigestSchedule(schedule=DAILY, zone="Asia/Tokyo")
    assert digest.since == load_watches(1)[1].created_at


def test_the_policy_and_the_grammar_refuse_individual_lines(importer):
    result = importer.import_file(
        "a.example then call shop\nb.example every 10m\nc.example evry 10m\nd.example every 5m in #general\n",
        *("--user", "U03", "--channel", "C01"),
    )
    first, third, fourth, counts = result.out.splitlines()
    assert first.startswith("line 1: not carried over. The connection “shop” is not available to U03")
    assert third.startswith("line 3: not carried over. I did not understand “evry")
    assert fourth.startswith("line 4: not carried over. “#general” is not a channel's id")
    assert result.status == 1
    assert counts == "1 imported, 0 there already, 3 not carried over."
    assert importer.sentences() == ["https://b.example every 10 minutes"]


def test_an_import_warns_once_of_each_channel_that_will_show_mail(importer):
    with (importer.home / "watchgate.toml").open("a") as file:
        file.write(
            '[connections.support]\nkind = "mail"\naddress = "support@example.com"\nimap = "imap.example.com"\n'
            'read_password_env = "SUPPORT_PASSWORD"\nusers = ["U01"]\n'
        )
    lines = "mail:support\nmail:support in dm\nmail:support then post in <#C02>\na.example then post in <#C02>\n"
    result = importer.import_file(lines)
    first, third, counts = result.out.splitlines()
    assert first.startswith("line 1: warning: #1 shows mail in C01.")
    assert third.startswith("line 3: warning: #3 shows mail in C01 and C02.")
    assert "held until its owner has agreed" in first
    assert result.status == 0
    assert counts == "4 imported, 0 there already, 0 not carried over."
    assert importer.import_file(lines).out == "0 imported, 4 there already, 0 not carried over.\n"


def test_a_second_import_recreates_only_deleted_watches(importer, monkeypatch):
    importer.import_file(THREE_WATCHES)
    monkeypatch.setattr("cli.import_export.importer.utcnow", lambda: utcnow() + timedelta(hours=1))
    assert importer.import_file(THREE_WATCHES).out.startswith("0 imported, 3 there already")
    for number in (2, 4):
        delete_watch(number)
        assert importer.import_file(THREE_WATCHES).out.startswith("1 imported, 2 there already")
    assert len(importer.exported()) == 3
    assert load_watches(5)[5].spec.source == "https://b.example"


def test_an_interrupted_import_is_finished_by_the_next_one(importer, monkeypatch):
    create_watch = watches.create_watch

    def crash(db, mandate, *args, **options):
        if mandate.id == 4:
            raise SystemExit(137)
        create_watch(db, mandate, *args, **options)

    file = "".join(export_line(f"s{number}.example for 2 days", paused=number == 3) for number in range(1, 7))
    monkeypatch.setattr("cli.import_export.importer.BATCH_SIZE", 2)
    monkeypatch.setattr(watches, "create_watch", crash)
    assert importer.import_file(file).status == 137
    assert list(load_watches(*range(1, 9))) == [1, 2]
    monkeypatch.setattr(watches, "create_watch", create_watch)
    assert importer.import_file(file).status == 0
    assert [row.state for row in load_watches(*range(1, 9)).values()] == ["active"] * 2 + ["paused"] + ["active"] * 3


def test_duplicates_are_merged_in_a_list_but_kept_in_an_export(importer):
    assert importer.import_file("a.example\nhttps://A.example\n").out.startswith(
        "line 2: the same watch as line 1, #1."
    )
    assert importer.import_file(export_line("a.example") * 2).out.startswith("1 imported, 1 there already")
    delete_watch(1)
    assert importer.import_file(export_line("a.example") * 2).out.startswith("1 imported, 1 there already")
    assert importer.sentences() == ["https://a.example"] * 2


def test_both_exports_round_trip(importer, storage):
    importer.use_home("first", storage)
    file = (
        export_line(EVERY_CLAUSE)
        + export_line("b.example when drops below 1.299,50 € adaptive then post in <#C09>", owner="U02", paused=True)
        + export_line('c.example/a. cron "*/5 1 * * *" in dm', owner="U03")
    )
    (importer.folder / "first.jsonl").write_text(file)
    assert importer.run("import", importer.folder / "first.jsonl").status == 0
    assert [(entry["version"], entry["owner"], entry["channel"], entry["paused"]) for entry in importer.exported()] == [
        (1, "U01", "C01", False),
        (1, "U02", "C01", True),
        (1, "U03", "U03", False),
    ]
    spec = load_watches(1)[1].spec
    full_export = importer.run("export").out
    sentences = importer.run("export", "--sentences").out
    assert spec.ignore == ("a # b", "Größe &amp; <b>")
    assert spec.ping == ("U01", "here")
    assert spec.name == "Büro “A”"
    assert importer.import_file(full_export).out.startswith("0 imported, 3 there already")
    for home, text, options in (("second", full_export, ()), ("third", sentences, ("--sentences",))):
        importer.use_home(home, storage)
        assert importer.import_file(text).status == 0
        assert importer.run("export", *options).out == text
        assert load_watches(1)[1].spec == spec


def test_export_takes_specs_from_the_gate_and_omits_ended_watches(importer):
    importer.import_file("a.example\nb.example\nc.example\n")
    delete_watch(2)
    with closing(sqlite3.connect(importer.home / "watchgate.db")) as db, db:
        db.execute("update watch set spec = replace(spec, 'a.example', 'other.example')")
        db.execute("update watch set state = 'ended' where id = 3")
    assert importer.sentences() == ["https://a.example"]


def test_a_bad_export_line_does_not_affect_the_others(importer):
    result = importer.import_file(
        export_line("a.example", version=2, more=1) + export_line("b.example")[:-9] + "\n" + export_line("c.example")
    )
    assert "line 1: not carried over. It is of version 2" in result.out
    assert "line 2: not carried over. It is not a line of `watchgate export`" in result.out
    assert result.status == 1
    assert importer.sentences() == ["https://c.example"]


def test_import_accepts_standard_input_a_time_zone_and_ids_copied_from_slack(importer, monkeypatch):
    text = "a.example daily at 9am\r\nb.example daily at 9am Asia/Tokyo\r\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text.encode("utf-16"))))
    link = "https://acme.slack.com/archives/C07"
    assert importer.run("import", "-", "--user", "<@U02|bo>", "--channel", link, "--zone", "europe/berlin").status == 0
    assert [(entry["owner"], entry["channel"], entry["sentence"].split()[-1]) for entry in importer.exported()] == [
        ("U02", "C07", "Europe/Berlin"),
        ("U02", "C07", "Asia/Tokyo"),
    ]


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (THREE_WATCHES, ("--user", "U01"), "--channel"),
        (THREE_WATCHES, ("--user", "ursula", "--channel", "C01"), "Copy member ID"),
        (THREE_WATCHES, ("--user", "U01", "--channel", "#general"), "not a channel's id"),
        (THREE_WATCHES, ("--zone", "Mars/Base"), "not a time zone"),
        pytest.param("a.example\n" * 50_001, (), "more than 50,000 entries", id="too many"),
        (b"\x89PNG\r\n\x1a\n\0\0", (), "not a text file"),
        (b"PK\3\4 and no more", (), "damaged"),
        ("<!DOCTYPE html><a href='https://a.example'>", (), "not OPML"),
        ('{\n"watching": {', (), "not valid JSON"),
    ],
)
def test_invalid_input_creates_nothing(importer, content, options, cause):
    result = importer.import_file(content, *options)
    assert result.status == 2
    assert result.out == ""
    assert cause in result.err
    assert not (importer.home / "gate.db").exists()


def test_a_huge_or_missing_file_is_refused(importer):
    with (importer.folder / "huge").open("wb") as file:
        file.truncate(64_000_001)
    assert "more than 64 MB" in importer.run("import", importer.folder / "huge").err
    assert "No such file" in importer.run("import", importer.folder / "none").err


@pytest.mark.parametrize(
    ("lost", "cause"),
    [("keys/signing.pem", "the gate's key"), ("watchgate.db", "the main database"), ("gate.db", "does not know")],
)
def test_a_home_with_a_missing_key_or_database_is_refused(importer, lost, cause):
    importer.import_file("a.example")
    (importer.home / lost).unlink()
    result = importer.import_file("b.example")
    assert result.status == 2
    assert result.out == ""
    assert cause in result.err


def test_an_import_without_a_token_goes_into_the_real_data(importer, monkeypatch):
    monkeypatch.delenv("SLACK_BOT_TOKEN")
    monkeypatch.setenv("WATCHGATE_HOME", str(home := importer.folder / "new"))
    assert "runs with SLACK_BOT_TOKEN" in importer.import_file("a.example").err
    assert list(home.rglob("gate.db")) == [home / "gate.db"]
    assert importer.sentences() == ["https://a.example"]


def test_the_playground_gets_an_import_only_when_asked_or_while_it_runs(importer, monkeypatch):
    monkeypatch.delenv("SLACK_BOT_TOKEN")
    monkeypatch.setenv("WATCHGATE_HOME", str(home := importer.folder / "new"))
    assert (
        "playground's data"
        in importer.import_file("a.example", "--user", "U01", "--channel", "C01", "--playground").err
    )

    assert "or pass --playground. Nothing was imported." in importer.import_file("b.example").err
    with (home / "playground" / "up.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert "playground's data" in importer.import_file("c.example").err

    assert list(home.rglob("gate.db")) == [home / "playground" / "gate.db"]
    assert importer.sentences() == ["https://a.example", "https://c.example"]


def test_a_snooze_keeps_its_end_time_through_export_and_import(importer):
    importer.import_file("a.example\nb.example\nc.example")
    until = (utcnow() + timedelta(days=2)).replace(microsecond=0)
    db = open_main_database(load_settings().main_database)
    watches.pause_watch(db, 1, until)
    watches.pause_watch(db, 2)
    watches.pause_watch(db, 3, utcnow() - timedelta(minutes=1))
    db.engine.dispose()
    exported = importer.run("export").out

    importer.use_home("second")
    importer.import_file(exported)

    assert importer.exported()[:2] == [json.loads(line) for line in exported.splitlines()[:2]]
    db = open_main_database(load_settings().main_database)
    snoozed, paused, woken = (watches.load_watches(db, [1, 2, 3])[id_] for id_ in (1, 2, 3))
    db.engine.dispose()
    assert snoozed.state == "paused"
    assert snoozed.due_at == until
    assert paused.state == "paused"
    assert paused.due_at is None
    assert woken.state == "active"


def test_the_report_hides_secrets_in_urls(importer):
    report = importer.import_file("https://a.example when below https://b.example/x?api_key=s3cretVALUE123").out
    assert "not carried over. " in report
    assert "s3cret" not in report


def test_sentences_are_exported_as_utf8_in_any_locale(importer, monkeypatch):
    importer.import_file("a.example named Büro")
    monkeypatch.setattr("sys.stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    importer.run("export", "--sentences")
    assert out.buffer.getvalue().decode() == 'https://a.example every hour UTC named "Büro"\n'


def test_a_running_watchgate_checks_imported_watches_and_posts_only_changes(system):
    slack_channel = system.new_channel()
    slack_channel.price(120)
    (system.home / "list.txt").write_text(f'{slack_channel.url} select ".price" when below 100\n')
    assert system.cli("import", "list.txt", "--user", "U01", "--channel", slack_channel.id).returncode == 0
    checked = "SELECT id FROM watch WHERE channel = :id AND checks > 0"
    [(slack_channel.number,)] = eventually(lambda: system.sql(checked, id=slack_channel.id))
    slack_channel.change_price(95)
    assert [slack_channel.wait_for_post("alert")] == system.slack.messages(slack_channel.id)
    assert slack_channel.watch(f"{slack_channel.url} every 10m") == slack_channel.number + 1
