"""A loopback portal with a sign-in form, whose behaviour each test adjusts, and the check worker in front of it."""

import itertools
from concurrent.futures import wait
from contextlib import closing, contextmanager
from http.cookies import SimpleCookie
from ipaddress import ip_network
from urllib.parse import parse_qs, urlsplit

from shared.config import Config
from shared.watches import Spec
from tests.support.checker import CheckHarness
from tests.support.site import Site
from tests.support.storage import Storage
from worker.checks.batch import CheckWorker
from worker.checks.fetch import Fetcher
from worker.web.guard import AddressGuard

HTML = {"Content-Type": "text/html; charset=utf-8"}
PASSWORD = 'pä&ss=w+rd "%41" ${x}<1>'
FIELDS = '<input name="user"><input type="password" name="password">'
FORM = f'<form method="post" action="/session"><input type="hidden" name="csrf" value="CSRF">{FIELDS}</form>'
INVOICES = "<h1>Invoices</h1><p>Invoice 17 is ready.</p>"


class _ByPath(dict):
    def get(self, target, default):
        return super().get(urlsplit(target).path, default)


class Portal(Site):
    """`/login` shows the form to everyone, `/session` takes it, and `/page` and `/home` need a session."""

    def __init__(self):
        super().__init__()
        self.routes = _ByPath()
        self.password = PASSWORD
        self.form = FORM
        self.sessions = set()
        self.attempts = 0
        self._numbers = itertools.count()
        self.when_signed_out = self.redirect("/login?next=/page")
        self.when_refused = self.show_form
        self.when_accepted = lambda handler, cookie: handler.answer(302, {"Location": "/home"} | cookie, b"")
        self.route("/login", self.show_form)
        self.route("/session", self.take_form)
        self.protect("/home", "<h1>Welcome</h1>")
        self.protect("/page", INVOICES)

    @staticmethod
    def redirect(target, status=302):
        return lambda handler: handler.answer(status, {"Location": target}, b"")

    @staticmethod
    def reply(body, status=200, headers=HTML):
        return lambda handler: handler.answer(status, headers, body.encode())

    def show_form(self, handler, status=200):
        token = f"t{next(self._numbers)}"
        page = f"<h1>Sign in</h1>{self.form.replace('CSRF', token)}"
        handler.answer(status, HTML | {"Set-Cookie": f"csrf={token}; Path=/"}, page.encode())

    def take_form(self, handler):
        request = next(request for request in reversed(self.requests) if request.headers is handler.headers)
        sent = {name: values[0] for name, values in parse_qs(request.body.decode()).items()}
        self.attempts += 1
        if sent.get("csrf") != self.cookie(handler, "csrf"):
            handler.answer(403, HTML, b"Bad token")
        elif (sent.get("user"), sent.get("password")) != ("ann@example.com", self.password):
            self.when_refused(handler)
        else:
            self.sessions.add(session := f"session-{next(self._numbers)}")
            self.when_accepted(handler, {"Set-Cookie": f"sid={session}; Path=/; HttpOnly"})

    def protect(self, path, body, status=200, headers=HTML):
        def answer(handler):
            is_signed_in = self.cookie(handler, "sid") in self.sessions
            (self.reply(body, status, headers) if is_signed_in else self.when_signed_out)(handler)

        return self.route(path, answer)

    @staticmethod
    def cookie(handler, name):
        cookie = SimpleCookie(handler.headers.get("Cookie", "")).get(name)
        return cookie and cookie.value


def login_connection(url, login_url, **fields):
    fields = fields or {"user": "${env.PORTAL_USER}", "password": "${env.PORTAL_PASSWORD}"}
    return {"kind": "http", "url": url, "users": "everyone", "login": {"url": login_url, "fields": fields}}


class SignInHarness(CheckHarness):
    def connect(self, connection):
        """Replace the connection `portal`, and restart the worker."""
        self.config.connections.update(Config.model_validate({"connections": {"portal": connection}}).connections)
        self.restart_worker()

    def new_fetcher(self):
        return Fetcher(self.db, AddressGuard((ip_network("127.0.0.1/32"),)), self.config)

    def restart_worker(self):
        self.fetcher.close()
        self.fetcher = self.new_fetcher()
        pool = self.check_worker._evaluator.parser_pool
        self.check_worker = CheckWorker(self.db, self.fetcher, clock=lambda: self.now, parser_pool=pool)

    def start_fetch(self, source="/page", fetcher=None, **fields):
        source = self.config.connections["portal"].url + source if source.startswith("/") else source
        return (fetcher or self.fetcher).fetch(1, Spec(source=source, using="portal", **fields), None, {})

    def read(self, source="/page", **fields):
        return self.start_fetch(source, **fields).result(60).body.decode()

    def read_at_once(self, count, fetchers=None):
        futures = [
            self.start_fetch(f"/page?{number}", fetcher)
            for number in range(count)
            for fetcher in fetchers or [self.fetcher]
        ]
        wait(futures, 20)
        return futures


@contextmanager
def sign_in_harness(tmp_path, site, monkeypatch, storage=None):
    monkeypatch.setenv("PORTAL_USER", "ann@example.com")
    monkeypatch.setenv("PORTAL_PASSWORD", PASSWORD)
    monkeypatch.setenv("WATCHGATE_HOME", str(tmp_path))
    connections = {"portal": login_connection(site.url(), site.url("/login"))}
    database = (storage or Storage()).main_database(tmp_path)
    with closing(SignInHarness(database, site, connections=connections)) as harness:
        yield harness
