"""The operator's commands for the ledger, receipts, keys and incidents."""

import hashlib
import json
import shutil

import pytest
import sqlalchemy as sa

from gate import ledger
from shared.errors import UserError
from shared.integrations.slack.actions import SlackPost
from shared.values import canonical_json, hash_of
from tests.support.gate import APPROVER, POST, SECOND_APPROVER


@pytest.fixture
def gate(gate, watchgate, monkeypatch):
    monkeypatch.setenv("WATCHGATE_GATE_DATABASE_URL", gate.settings.gate_database)
    return gate


@pytest.fixture
def executed_card(gate):
    """Seven entries: authorised, proposed, pending, approved, granted, claimed, done."""
    return gate.approve_and_execute(gate.propose())


def tamper(gate, *statements, **values):
    with gate.store.db.write() as session:
        for statement in statements:
            session.connection().execute(sa.text(statement), values)


def test_an_untouched_ledger_passes_verification(gate, watchgate):
    assert "intact: 0 entries" in watchgate("ledger", "verify").out
    gate.approve_and_execute(gate.propose())
    result = watchgate("ledger", "verify")
    assert result.status == 0
    assert "intact: 8 entries" in result.out


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        (["UPDATE ledger SET body = replace(body, 'U02', 'U09') WHERE seq = 4"], "Entry 4 was changed"),
        (["UPDATE ledger SET body = 'rubbish' WHERE seq = 4"], "Entry 4 was changed"),
        (["UPDATE ledger SET proposal = NULL WHERE seq = 4"], "Entry 4 was changed"),
        (["DELETE FROM ledger WHERE seq = 1"], "Entry 1 was removed"),
        (["DELETE FROM ledger WHERE seq = 4"], "Entry 4 was removed"),
        (["DELETE FROM ledger WHERE seq > 5"], "cut off"),
        (["DELETE FROM ledger"], "cut off"),
        (
            ["UPDATE ledger SET seq = -seq WHERE seq IN (3, 4)", "UPDATE ledger SET seq = 7 + seq WHERE seq < 0"],
            "reorder",
        ),
        (["INSERT INTO ledger (seq, body, hash) VALUES (9, '{}', '')"], "did not sign"),
        (["UPDATE head SET signed = ''"], "did not sign"),
        (["UPDATE head SET signed = 'a' || signed"], "head is not valid"),
    ],
)
def test_a_changed_removed_or_reordered_entry_is_found(gate, executed_card, watchgate, statements, message):
    tamper(gate, *statements)
    for command in (["ledger", "verify"], ["receipt", executed_card.proposal.id]):
        result = watchgate(*command)
        assert result.status == 1, result.err
        assert result.out == "", result.err
        assert message in result.err, result.err


def test_a_rewritten_chain_is_found_and_the_gate_does_not_sign_on_top_of_it(gate, executed_card, watchgate):
    previous = ""
    for entry in gate.ledger():
        body = canonical_json(entry | {"previous": previous}).replace(b"U02", b"U09")
        previous = hashlib.sha256(body).hexdigest()
        change = "UPDATE ledger SET body = :body, hash = :hash WHERE seq = :seq"
        tamper(gate, change, "UPDATE head SET hash = :hash", body=body.decode(), hash=previous, seq=entry["seq"])
    assert "rewritten" in watchgate("ledger", "verify").err
    with pytest.raises(UserError, match="head is not the one that the gate signed"):
        gate.watch()
    assert "rewritten" in watchgate("ledger", "verify").err


def test_a_tail_cut_off_at_an_older_head_is_found_with_a_head_kept_elsewhere(gate, watchgate, tmp_path):
    card = gate.propose()
    old_head = watchgate("ledger", "head").out.strip()
    with gate.store.read() as tx:
        seq = tx.head.seq
        hash_ = tx.head.hash
    gate.approve_and_execute(card)
    saved_head = tmp_path / "head.txt"
    saved_head.write_text(watchgate("ledger", "head").out)
    assert watchgate("ledger", "verify", "--head", old_head).status == 0
    assert watchgate("ledger", "verify", "--head", saved_head).status == 0

    restore = "UPDATE head SET seq = :seq, hash = :hash, signed = :signed"
    tamper(gate, "DELETE FROM ledger WHERE seq > :seq", restore, seq=seq, hash=hash_, signed=old_head)
    assert watchgate("ledger", "verify").status == 0
    assert "cut off: it ends at entry 3, but once had 8" in watchgate("ledger", "verify", "--head", saved_head).err
    gate.approve_and_execute(gate.propose())
    assert "rewritten" in watchgate("ledger", "verify", "--head", saved_head).err


def test_a_receipt_verifies_offline_with_only_the_public_keys_also_after_a_rotation(
    gate, executed_card, watchgate, tmp_path, monkeypatch
):
    file = tmp_path / "receipt.json"
    file.write_text(watchgate("receipt", executed_card.proposal.id).out)
    receipt = json.loads(file.read_text())
    assert receipt["change"]["old"] == "120"
    assert receipt["change"]["new"] == "95"
    assert receipt["verdict"] == "It fell."
    assert receipt["card"]["action"]["payload"] == {"old": "120", "new": "95"}
    assert receipt["grant"] == gate.grant(executed_card)
    assert [vote["by"] for vote in receipt["votes"]] == [APPROVER]
    assert receipt["result"]["state"] == "done"

    old_key = gate.settings.signing_key_file.read_bytes()
    assert watchgate("keys", "rotate").status == 0
    assert gate.settings.signing_key_file.read_bytes() != old_key
    assert gate.approve_and_execute(gate.propose()).state == "done"
    assert watchgate("ledger", "verify").status == 0
    keys = tmp_path / "keys.json"
    keys.write_text(watchgate("keys").out)
    assert [set(key) & {"d", "kid"} for key in json.loads(keys.read_text())["keys"]] == [{"kid"}, {"kid"}]

    shutil.rmtree(gate.settings.keys_dir)
    monkeypatch.delenv("WATCHGATE_GATE_DATABASE_URL")
    result = watchgate("receipt", "verify", file, "--keys", keys)
    assert result.status == 0
    assert "done; approved by U02" in result.out


def test_a_receipt_with_any_part_changed_is_refused(gate, executed_card, watchgate, tmp_path):
    text = watchgate("receipt", executed_card.proposal.id).out
    file = tmp_path / "receipt.json"
    receipt = json.loads(text)
    changed = [json.dumps(receipt | {name: "other"}) for name in (*receipt, "added")]
    changed += [text.replace('"95"', '"9500"'), text.replace("{", '{"verdict": "other",', 1), text[:-9], "[1]", ""]
    for variant in changed:
        file.write_text(variant)
        assert watchgate("receipt", "verify", file).status == 1, variant
    file.write_text(json.dumps(receipt, sort_keys=True, indent=4).replace("\n", "\r\n"), "utf-16")
    assert watchgate("receipt", "verify", file).status == 0


@pytest.mark.parametrize(("part", "message"), [("grant", "not for what the card showed"), ("votes", "did not vote")])
def test_a_signed_receipt_whose_parts_disagree_is_refused(gate, executed_card, part, message):
    other = gate.approve_and_execute(gate.propose(None, "90"))
    with gate.store.read() as tx:
        receipt = ledger.export_receipt(tx, executed_card.proposal.id) | {
            part: ledger.export_receipt(tx, other.proposal.id)[part]
        }
    del receipt["signature"]
    receipt["signature"] = gate.store.keys.sign(ledger.RECEIPT_JWT_TYPE, {"digest": hash_of(receipt)})
    with pytest.raises(UserError, match=message):
        ledger.verify_receipt(receipt, gate.store.keys.public_keys())


def test_a_standing_grant_and_a_rejection_have_receipts_too(gate):
    rejected = gate.press(gate.propose(), verb="reject", text="Too dear")
    gate.configure(effect="record", standing={"per_day": 1, "days": 1})
    mandate = gate.watch()
    gate.press(gate.deliver()[-1], SECOND_APPROVER)
    standing = gate.propose(mandate)
    with gate.store.read() as tx:
        first, second = (ledger.export_receipt(tx, card.proposal.id) for card in (rejected, standing))
    assert ledger.verify_receipt(first, gate.store.keys.public_keys()) == []
    assert first["result"]["cause"] == "Too dear"
    assert ledger.verify_receipt(second, gate.store.keys.public_keys()) == [SECOND_APPROVER]
    assert second["permission"]["action"]["per_day"] == 1


def test_the_timeline_lists_what_was_done_in_a_period_and_what_can_be_undone(gate, executed_card, watchgate):
    gate.wait(days=1)
    post = gate.propose(gate.watch(then=POST), action=SlackPost(connection="chat", channel="C02", text="Hello"))
    gate.approve_and_execute(post, reference="1.2")
    gate.propose()

    call = f"#1  {executed_card.proposal.id}  done  Call shop"
    posted = f"#2  {post.proposal.id}  done  Post a message"
    first, call_note, second, post_note = watchgate("ledger", "timeline").out.splitlines()
    assert call in first
    assert posted in second
    assert first.endswith("approved by U02")
    assert "cannot be undone" in call_note
    assert "can be undone" in post_note
    for arguments, expected in [(["#1"], call), (["--until", "2027-03-22"], call), (["--since", "2027-03-23"], posted)]:
        line, _ = watchgate("ledger", "timeline", *arguments).out.splitlines()
        assert expected in line
    assert "is not a time" in watchgate("ledger", "timeline", "--since", "Easter").err


def test_the_operator_can_freeze_even_if_the_settings_file_is_broken(gate, watchgate):
    started = gate.press(gate.propose())
    waiting = gate.press(gate.propose())
    gate.claim(started)
    gate.settings.config_file.write_text("[broken")
    out = watchgate("freeze").out
    assert "2 actions" in out
    assert started.proposal.id in out
    assert waiting.proposal.id in out
    with pytest.raises(UserError, match="frozen"):
        gate.claim(waiting)
    assert watchgate("thaw").status == 0
    gate.recheck(waiting)
    assert gate.claim(waiting)


def test_freezing_in_a_home_without_the_gate_is_refused(watchgate, tmp_path):
    (tmp_path / "watchgate.db").touch()
    result = watchgate("freeze")
    assert result.status == 2
    assert "does not hold the gate's key" in result.err
    assert not (tmp_path / "gate.db").exists()
