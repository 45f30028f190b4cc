"""Signing in through a form: when it happens, what is sent where, and what counts as content."""

import html
from functools import partial

import pytest

from shared.reading.errors import SignInRefusedError, SourceError
from tests.support.checker import message_kinds
from tests.support.portal import FIELDS, FORM, HTML, INVOICES, PASSWORD, Portal, login_connection
from tests.support.servers import require_program
from tests.support.site import Site

pytestmark = pytest.mark.slow_after_first_case

JSON = {"Content-Type": "application/json"}
SIGN_OUT = '<a href="/logout">Sign out</a>'
SIGNED_OUT = {
    "redirect": lambda portal: portal.redirect("/login?next=/page"),
    "form": lambda portal: portal.show_form,
    "form with 403": lambda portal: partial(portal.show_form, status=403),
    "401": lambda portal: portal.reply("", 401),
    "403": lambda portal: portal.reply("Forbidden", 403),
    "404": lambda portal: portal.reply("Not found", 404),
    "notice": lambda portal: portal.redirect(portal.serve("/expired", "<p>Goodbye.</p>")),
    "refresh": lambda portal: portal.reply('<meta http-equiv="Refresh" content="0; URL=/login">'),
    "script": lambda portal: portal.reply("<script>location = '/login'</script>"),
}


def test_the_form_is_posted_once_with_its_token_and_the_session_is_kept(worker, portal):
    assert worker.read() == INVOICES
    assert worker.read() == INVOICES
    [post] = [request for request in portal.requests if request.method == "POST"]
    assert post.headers["Referer"] == portal.url("/login")
    assert post.headers["Origin"] == portal.url()


@pytest.mark.parametrize("kind", SIGNED_OUT)
def test_an_expired_session_is_renewed_however_the_site_shows_it(worker, portal, kind):
    portal.when_signed_out = SIGNED_OUT[kind](portal)
    worker.read()
    portal.sessions.clear()
    assert worker.read() == INVOICES
    assert portal.attempts == 2


@pytest.mark.parametrize("kind", SIGNED_OUT)
def test_a_document_that_appears_after_the_session_expired_is_reported(worker, portal, kind):
    portal.when_signed_out = SIGNED_OUT[kind](portal)
    portal.protect("/page", "Not found", 404)
    worker.add("using portal when exists")
    worker.check()
    assert worker.check() == []
    assert portal.attempts == 1
    portal.sessions.clear()
    portal.protect("/page", INVOICES)
    assert message_kinds(worker.check())[0] == "alert"


def test_a_page_that_shows_visitors_less_is_not_taken_for_a_change(worker, portal):
    portal.when_signed_out = portal.reply(f'<a href="/login">Sign in</a><p>{"Our catalogue. " * 40}</p>')
    portal.protect("/home", SIGN_OUT)
    worker.read()
    portal.sessions.clear()
    assert worker.read() == INVOICES


def test_without_any_sign_of_expiry_a_missing_page_is_trusted_for_an_hour(worker, portal, monkeypatch):
    portal.serve("/home", "<h1>Welcome</h1>")
    portal.serve("/page", "Not found", 404)
    worker.read()
    worker.read()
    assert portal.attempts == 1
    monkeypatch.setattr("worker.web.sign_in.login.MAX_UNTESTED_AGE", 0)
    worker.read()
    assert portal.attempts == 2


def test_many_watches_share_one_sign_in(worker, portal):
    worker.read()
    portal.sessions.clear()
    assert {future.result().body.decode() for future in worker.read_at_once(20)} == {INVOICES}
    assert portal.attempts == 2


@pytest.mark.parametrize(
    "page",
    [
        f'<form method="post">{FIELDS}<input type="password" name="new"></form>',
        '<form method="post"><input type="password" name="password"><button>Delete my account</button></form>',
        f'<form method="post" action="/change-email">{FIELDS}</form>',
        SIGN_OUT + FORM,
    ],
)
def test_another_form_with_a_password_is_content(worker, portal, page):
    worker.read()
    portal.protect("/page", page)
    assert worker.read() == page
    assert portal.attempts == 1


def test_a_page_that_the_account_may_not_see_fails_only_its_own_watch(worker, portal):
    portal.route("/admin", portal.redirect("/login"))
    with pytest.raises(SourceError, match="may not be allowed there") as raised:
        worker.read("/admin")
    assert not isinstance(raised.value, SignInRefusedError)
    assert worker.read() == INVOICES
    assert portal.attempts == 1


def test_the_sign_in_page_is_no_content_even_if_it_offers_to_sign_out(worker, portal):
    worker.read()
    portal.route("/admin", portal.redirect("/login?next=/admin"))
    portal.protect("/login", SIGN_OUT + FORM)
    portal.when_signed_out = portal.show_form
    with pytest.raises(SourceError, match="may not be allowed there"):
        worker.read("/admin")


def test_the_last_word_of_a_passphrase_is_not_masked(worker, portal, monkeypatch):
    portal.password = "pay every Invoice"
    monkeypatch.setenv("PORTAL_PASSWORD", portal.password)
    assert worker.read() == INVOICES


def test_a_welcome_page_that_fails_does_not_undo_the_sign_in(worker, portal):
    portal.serve("/home", "Oops", 500)
    assert worker.read() == INVOICES


def test_a_cookie_that_the_site_replaces_is_followed(worker, portal):
    worker.read()
    portal.protect("/page", INVOICES, headers=HTML | {"Set-Cookie": "sid=next; Path=/"})
    portal.sessions.add("next")
    worker.read()
    portal.sessions = {"next"}
    assert worker.read() == INVOICES
    assert portal.attempts == 1


def test_a_form_may_ask_for_the_name_first_and_the_password_next(worker, portal):
    portal.form = '<form method="post" action="/name"><input name="user"></form>'
    second = FORM.replace('<input name="user">', '<input type="hidden" name="user" value="ann@example.com">')
    portal.serve("/name", second, headers=HTML | {"Set-Cookie": "csrf=CSRF"})
    assert worker.read() == INVOICES
    portal.sessions.clear()
    assert worker.read() == INVOICES
    portal.sessions.clear()
    portal.password = "changed"
    portal.when_refused = portal.reply(second)
    with pytest.raises(SignInRefusedError):
        worker.read()
    assert portal.attempts == 3


def test_a_token_in_a_meta_tag_or_a_cookie_is_repeated_in_a_header(worker, portal):
    page = f'<meta name="csrf-token" content="from-meta"><form method="post" action="/session">{FIELDS}</form>'
    portal.serve("/login", page, headers=HTML | {"Set-Cookie": "XSRF-TOKEN=a%3D"})
    worker.read()
    [post] = [request for request in portal.requests if request.method == "POST"]
    assert post.headers["X-CSRF-Token"] == "from-meta"
    assert post.headers["X-XSRF-TOKEN"] == "a="


def test_a_read_tool_signs_in_too(worker, portal):
    portal.protect("/api", '[{"id": 1}]', headers=JSON)
    portal.when_signed_out = portal.reply("{}", 401, JSON)
    tools = {"list": {"effect": "read", "path": "/api"}}
    worker.connect(login_connection(portal.url(), portal.url("/login")) | {"tools": tools})
    worker.read("tool:portal/list")
    portal.sessions.clear()
    assert worker.read("tool:portal/list") == '[{"id":1}]'
    assert portal.attempts == 2


@pytest.mark.parametrize("route", ["action", "307", "308", "page"])
def test_the_password_goes_to_no_other_origin(worker, portal, route):
    with Site() as other:
        other.serve("/session", FORM)
        if route == "action":
            portal.form = FORM.replace("/session", other.url("/session"))
        elif route == "page":
            portal.route("/login", portal.redirect(other.url("/session")))
        else:
            portal.route("/session", portal.redirect(other.url("/session"), int(route)))
        with pytest.raises(SourceError, match=f"{other.url()}, which is not the connection's url"):
            worker.read()
        assert [request for request in other.requests if request.method == "POST"] == []


def test_a_307_within_the_site_repeats_the_form(worker, portal):
    portal.form = FORM.replace("/session", "/old")
    portal.route("/old", portal.redirect("/session", 307))
    assert worker.read() == INVOICES


def test_cookies_go_to_no_other_origin(worker, portal):
    with Site() as other:
        portal.when_accepted = lambda handler, cookie: handler.answer(302, {"Location": other.url()} | cookie, b"")
        portal.route("/away", portal.redirect(other.serve("/file", "A file")))
        assert worker.read("/away") == "A file"
        assert {request.headers["Cookie"] for request in other.requests} == {None}


def test_the_form_may_be_on_another_origin_that_the_operator_names(worker, portal):
    with Portal() as accounts:
        accounts.sessions = portal.sessions
        portal.when_signed_out = portal.redirect(accounts.url("/login"))
        tools = {"page": {"effect": "read", "path": "/page"}}
        worker.connect(login_connection(portal.url(), accounts.url("/login")) | {"tools": tools})
        worker.read("tool:portal/page")
        portal.sessions.clear()
        assert "Invoice 17" in worker.read("tool:portal/page")


def test_a_password_that_a_page_repeats_is_masked_but_the_user_name_is_not(worker, portal):
    portal.protect("/page", f"ann@example.com {PASSWORD} {html.escape(PASSWORD)}")
    assert worker.read() == "ann@example.com … …"


@pytest.mark.parametrize(
    ("form", "message"),
    [
        (FORM.replace('"user"', '"email"'), "no field “user”. Its fields are “email” and “password”."),
        (FORM.replace("</form>", '<div class="g-recaptcha"></div></form>'), "has a captcha"),
        (f"<form>{FIELDS}</form>", "without JavaScript"),
        (FIELDS, "without JavaScript"),
        ('<div id="app"></div><form method="post" action="/newsletter"><input name="user"></form>', "JavaScript"),
    ],
)
def test_a_form_that_cannot_be_used_is_explained_and_nothing_is_sent(worker, portal, form, message):
    portal.form = form
    [ended] = worker.watch("using portal")
    assert message in ended.reason
    assert {request.path for request in portal.requests} == {"/login"}


def test_an_unset_variable_is_named(worker, monkeypatch):
    monkeypatch.delenv("PORTAL_PASSWORD")
    with pytest.raises(SourceError, match="PORTAL_PASSWORD, which is not set"):
        worker.read()


@pytest.mark.slow
def test_the_browser_gets_the_session_but_not_the_password(worker, portal):
    require_program("chromium")
    with Site() as other:
        script = f"fetch('{other.url('/x')}', {{credentials: 'include', mode: 'no-cors'}});"
        script += "document.cookie = 'theme=dark'; fetch('/data').then(r => r.text()).then(t => out.innerText = t)"
        portal.protect("/page", f'<p id="out"></p><script>{script}</script>')
        portal.protect("/data", "Invoice 17")
        assert ">Invoice 17<" in worker.read(browser=True)
        portal.sessions.clear()
        assert ">Invoice 17<" in worker.read(browser=True)
        assert portal.attempts == 2
        assert other.requests
        assert not any("sid" in request.headers.get("Cookie", "") for request in other.requests)
        assert not any(request.body for request in portal.requests if "Chrome" in request.headers["User-Agent"])
