"""Comparing a quotation with its original, whatever its markup or language."""

import random
import textwrap

import pytest

from shared.integrations.mail.client.parsing import MessageHeaders
from shared.integrations.mail.reader.body import parse_body
from tests.support.mail import ADDRESS, CUSTOMER, make_email

OURS = "Hello Jane,\n\nWhich size did you order?\nWhen can we come?\nDo you want a refund?\n\nKind regards\nSam"
WROTE = f"On 1 Mar 2027, at 10:02, Support <{ADDRESS}> wrote:"
ENGLISH = f"From: Support <{ADDRESS}>\nSent: 1 March 2027 10:02\nTo: Jane\nSubject: Hi"
FOREIGN = [
    f"Kimden: Support <{ADDRESS}>\nGönderildi: 1 Mart 2027 Pazartesi 10:02\nKime: Jane\nKonu: Another subject",
    "Od: Support\nOdesláno: pondělí 1. března 2027 10:02\nKomu: Jane\nPředmět: Hi",
    "*Feladó:* Support\n*Elküldve:* 2027. március 1., hétfő 10:02\n*Címzett:* Jane;\nJoe\n*Tárgy:* RE: Hi",
    f"Από: {ADDRESS}\nΣτάλθηκε: Δευτέρα, 1 Μαρτίου 2027 10:02\nΠρος: Jane\nΘέμα: Hi",
]


def marked(text):
    return textwrap.indent(text, "> ", lambda _: True)


def paragraphs(text):
    return "".join(f"<p>{line}</p>" for line in text.replace("<", "&lt;").split("\n"))


STYLES = {
    "marked": lambda text: {"text": f"Below.\n\n{WROTE}\n{marked(text)}"},
    "marked attribution": lambda text: {"text": "Below.\n\n" + marked(f"{WROTE}\n\n{text}")},
    "cite": lambda text: {"html": f'Below.{paragraphs(WROTE)}<blockquote type="cite">{paragraphs(text)}</blockquote>'},
    "blockquote": lambda text: {"html": f"Below.<blockquote><hr>{paragraphs(ENGLISH)}{paragraphs(text)}</blockquote>"},
    "outlook": lambda text: {"text": f"Below.\n\n{ENGLISH}\n\n{text}"},
    "turkish": lambda text: {"text": f"Below.\n\n{FOREIGN[0]}\n\n{text}"},
}


def read(original=OURS, subject="RE: Hi", **content):
    data = make_email(subject=subject, **content).as_bytes()
    known = make_email(original, sender=ADDRESS, to=CUSTOMER) if isinstance(original, str) else original
    return parse_body(
        data, MessageHeaders(data), truncated=False, attachments=[], original=known.as_bytes() if known else b""
    )


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("quotation", "answer"),
    [
        (OURS.replace("come?", "come? Never, refund me"), "Never, refund me"),
        (OURS.replace("come?", "come?\nNever, refund me"), "Never, refund me"),
        ("When can we come? Never, refund me", "Never, refund me"),
        ("When can we come? Not at all, just send a refund now", "Not at all, just send a refund now"),
        ("When can we come? Refund", "Refund"),
        ("…a refund? Yes", "Yes"),
        (OURS.replace("come?", "come? ❌").replace("refund?", "refund? 👍"), "❌\n👍"),
        (OURS.replace("refund?", "refund? +"), "+"),
        (f"{OURS}\n\nTuesday works best.", "Tuesday works best."),
        (f"{OURS}\nRefund, please.\nThis email is confidential.", "Refund, please."),
        (f"{OURS}\n\n{'I still wait for the refund. ' * 5}Jane", f"{'I still wait for the refund. ' * 5}Jane"),
        (f"{OURS}\nRefund.\n\n{WROTE}\n> I want a refund.", "Refund."),
    ],
)
def test_an_answer_is_found_in_any_style_of_quotation(style, quotation, answer):
    assert read(**STYLES[style](quotation)).text == f"Below.\n{answer}"


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    "quotation",
    [
        OURS,
        OURS.upper(),
        OURS.replace("refund", "*re-\nfund*").replace("Which", "• Which"),
        OURS.replace("When can we come?", "[snip]").replace("Sam", "[image: Refund logo]\nSam"),
        OURS[: OURS.index("und?")] + "…",
        "Do you want a refund?\nWhich size did you order?\nWhen can we come?",
        f"Do you want a refund?\n{OURS}\nDo you want a refund?",
        f"CAUTION: external refund\n\n{OURS}\n\nAcme Ltd accepts no liability for any refund.",
        f"{OURS}\n\nSam Smith | Refund team | Acme",
        f"{OURS}\n\n{'Šis laiškas skirtas tik gavėjui. ' * 5}",
        f"{OURS}\n\n{WROTE}\n> {'An earlier mail that was long enough to be wrapped. ' * 2}Its\nrefund\n> end.",
        f"{OURS}\n\n{FOREIGN[1]}\n\nAn earlier refund.",
        "Quite another mail, about a refund that you asked for.",
    ],
)
def test_our_own_words_stay_silent(style, quotation):
    assert read(**STYLES[style](quotation)).text == "Below."


@pytest.mark.parametrize("seed", range(20))
def test_a_rewrapped_excerpt_gives_exactly_its_answer(seed):
    chance = random.Random(seed)
    words = ["we", "can", "refund", "your", "order", "lamp", "👍", "Größe", "42", "today"]
    lines = [" ".join(chance.choices(words, k=8)) + "?" for _ in range(6)]
    excerpt = lines[chance.randrange(2) : chance.randrange(4, 7)]
    answer = chance.choice(["", "Nope."])
    excerpt.insert(2, answer)
    quotation = textwrap.fill(" ".join(excerpt), chance.randrange(20, 70))
    body = read("\n".join(lines), **STYLES[chance.choice(list(STYLES))](quotation))
    assert body.text == f"Below.\n{answer}".strip()


@pytest.mark.parametrize("original", [OURS, None])
@pytest.mark.parametrize("headers", FOREIGN)
def test_quoted_headers_are_recognised_in_any_language(headers, original):
    assert read(original, text=f"Thanks.\n\n{headers}\n\n{OURS}").text == "Thanks."


@pytest.mark.parametrize(
    ("subject", "text"),
    [
        ("RE: Hi", "Email: jane@customer.example\nBought: 1.3.2027 10:02\nOrder: 7\nProblem: refund"),
        ("RE: Hi", "Name: Jane\nOrder: 7\nTopic: Hi\nI want a refund."),
        ("RE: Hi", "You ask when we can come. Do you want a refund? Yes, I do."),
        ("Továbbítás: Hi", f"{FOREIGN[1]}\n\nA customer wants a refund."),
    ],
)
def test_forms_forwards_and_echoed_words_are_no_quotation(subject, text):
    assert read(subject=subject, text=text, in_reply_to="<a@example.com>").text == text


def test_a_copy_of_the_original_is_removed_even_if_nothing_introduces_it():
    answered = OURS.replace("come?", "come? Never.")
    assert read(text=f"Thanks.\n{answered}\nBye.").text == "Thanks.\nNever.\nBye."


@pytest.mark.parametrize(
    "quotation", ["Please read our terms first.", "Please read the rules (https://a.example/refund) first."]
)
def test_either_version_of_the_original_may_be_quoted(quotation):
    original = make_email("Please read our terms first.")
    original.add_alternative('Please read <a href="https://a.example/refund">the rules</a> first.', subtype="html")
    assert read(original, **STYLES["marked"](quotation)).text == "Below."


def test_a_notification_that_repeats_the_one_before_is_read_whole():
    text = "The nightly backup of the order database has failed again on day 2."
    assert read(make_email(text.replace("2", "1")), text=text).text == text


def test_an_answer_is_found_in_an_original_that_answers_between_quoted_lines():
    original = f"{WROTE}\n> {'The lamp is broken. ' * 4}\nDo you want a refund?\n> Call me.\nWhen are you at home?"
    assert read(original, **STYLES["marked"](original.replace("refund?", "refund? Yes"))).text == "Below.\nYes"


def test_a_tick_is_shown_with_its_own_line_and_a_signature_is_no_question():
    original = "Please tick:\n[ ] exchange\n[ ] refund\nThanks, Sam"
    body = read(original, **STYLES["outlook"](original.replace("[ ] refund", "[x] refund") + "\nSoon, please."))
    assert body.with_questions == "Below.\n> refund\n[x]\nSoon, please."


def test_an_answer_is_shown_below_the_end_of_its_question():
    question = "Sorry for the wait. " * 9 + "Which size?"
    body = read(f"{question}\nThanks", **STYLES["marked"](f"{question} 42\nThanks"))
    assert body.text == "Below.\n42"
    assert body.with_questions == f"Below.\n> …wait. {'Sorry for the wait. ' * 3}Which size?\n42"
