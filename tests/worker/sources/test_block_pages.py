import pytest

from shared.reading.errors import SourceError, SourceMissingError
from tests.support.pages import EXISTS, page_lines, read_page

LOGIN = "<form><label>User <input name=u></label><input type=password><button>Go</button></form>"
MENU = "<nav>" + "<a href=/>Printers and scanners</a> " * 100 + "</nav>"
PROSE = "<p>" + "We looked at how such pages work, and here is what we found. " * 70
COOKIES = "<p>We and our partners use cookies.</p><button>Accept all</button><button>Reject all</button>"

BLOCK_PAGES = {
    "bot check": [
        "<title>Just a moment...</title><h1>shop.example.com</h1><script>window._cf_chl_opt={}</script>",
        "<title>Attention Required! | Cloudflare</title><h1>Sorry, you have been blocked</h1>",
        "<h1>shop.example.com</h1><p>Verifying you are human. This may take a few seconds.",
        "<title>shop</title><p>Ein Moment</p><script src='https://ct.captcha-delivery.com/c.js'></script>",
        "<h1>Before we go on</h1><div id=px-captcha></div><p>Reference ID 7f",
        "<script src='/_Incapsula_Resource?SWJIYLWA=7'></script><body></body>",
        "<title>Access Denied</title><h1>Access Denied</h1>You don't have permission.<p>Reference #18.2",
        "<title>Making sure you&#39;re not a bot!</title><p>Calculating",
        "<title>Shop</title><h1>Are you a robot?</h1><div class=g-recaptcha></div>",
        "<h4>Enter the characters you see below</h4><form action='/errors/validateCaptcha'></form>",
        "<h2>Help us keep the site safe</h2><form><div class=h-captcha></div></form>",
        "<h1>Подтвердите, что вы не робот</h1><form action=/checkcaptcha><input type=submit></form>",
        "<title>安全验证</title><div>请完成验证</div><div id=captcha></div>",
        "<h1>Security check</h1><p>We have to look at your browser first.",
        "<h1>Your access to this site has been limited by the site owner</h1>",
    ],
    "sign-in page.*using CONNECTION": [
        f"<title>Sign in · Portal</title>{MENU}<h1>Portal</h1>{LOGIN}<p>Trusted by teams in 40 countries.",
        f"<h1>Supplier portal</h1>{LOGIN}<a href=/reset>Lost it?</a><p>© 2027 Example",
        f"<h2>Kunden-Login</h2>{LOGIN}",
        "<h1>Sign in to your account</h1><form><input type=email><button>Next</button></form>",
        "<h1>Orders</h1><p>Please log in to continue.",
        "<p>Your session has expired.",
        f"<h1>Zaloguj się</h1>{LOGIN}<p>Nie masz konta? Załóż je tutaj.",
        f"<h1>Anmeldung</h1>{LOGIN}",
        "<h1>Welcome back</h1><form><input type=email><button>Next</button></form><p>Good to see you.",
    ],
    "consent to cookies": [
        f"<h1>Before you continue to Example</h1><p>Measure audiences</p><p>Develop new services</p>{COOKIES}",
        f"<h1>Example News</h1>{COOKIES}",
        "<p>Wir nutzen Cookies und Tracking.<p><a href=/ok>Zustimmen und weiter</a>",
    ],
    "error or maintenance page": [
        "<title>502 Bad Gateway</title><center><h1>502 Bad Gateway</h1></center><hr>nginx",
        "Error establishing a database connection",
        f"{MENU}<h1>Oops! Something went wrong.</h1><p>Please try again later.",
        "<h1>We’ll be back soon!</h1><p>We are updating the shop.",
        "<title>Shop</title><h1>Down for maintenance</h1>",
        "<h1>Scheduled maintenance</h1><p>The shop is currently unavailable. Please try again later.",
        "<h1>Wartungsarbeiten</h1><p>Wir sind in Kürze wieder für Sie da.",
        "<h1>Service Temporarily Unavailable</h1>",
        "<h1>Error 503 Backend fetch failed</h1><p>XID: 32",
        "The website encountered an unexpected error. Please try again later.",
        "<b>Warning</b>: mysqli_connect(): refused in <b>/var/www/db.php</b> on line <b>3</b>",
        f"{MENU}<h1>Sorry!</h1><p>An unexpected error occurred. Our team has been notified.",
        "<h1>Example Shop</h1><p>We are having technical difficulties. Please try again later.",
        "<h1>Hoppla, da ist etwas schiefgelaufen!</h1>",
        "<h1>Si è verificato un errore</h1><p>Riprova più tardi.",
        "<h1>Sitio en mantenimiento</h1><p>Volveremos pronto.",
        "<h1>ただいまアクセスが集中しております</h1>",
    ],
    "needs JavaScript.*in browser": [
        "<noscript>You need to enable JavaScript.</noscript><div id=root></div><script src=a.js></script>",
        f"{MENU}<div id=app>Loading…</div><footer>© Example</footer><script src=a.js></script>",
        "<h1>Portal</h1><p>Please enable JavaScript to use this site.",
    ],
    "empty": ["", " \r\n", "<html><head><title>Shop</title></head><body>\n<div>&nbsp;</div></body></html>"],
    "forwards to https://shop.example.com/new": ["<meta http-equiv=refresh content='0; url=/new'><p>Redirecting…"],
    "frames": ["<frameset><frame src=a.html></frameset>"],
}


@pytest.mark.parametrize(
    ("cause", "html"),
    [(cause, html) for cause in BLOCK_PAGES for html in BLOCK_PAGES[cause]],
    ids=lambda value: value[:50],
)
def test_a_block_page_fails_the_check_whatever_the_clauses(cause, html):
    for clauses in {}, {"select": "body", "condition": EXISTS}, {"select": ".absent", "condition": EXISTS}:
        with pytest.raises(SourceError, match=cause) as raised:
            read_page(html, **clauses)
        assert not isinstance(raised.value, SourceMissingError)
        assert raised.value.permanent == cause.startswith(("sign-in", "needs", "forwards", "frames"))


@pytest.mark.parametrize(
    "html",
    [
        f"<title>Just a moment...</title><h1>Checking your browser: how Cloudflare works</h1>{PROSE}",
        "<h1>Cloudflare's outage</h1><p>Visitors saw “Checking your browser” and a Ray ID.",
        f"<header>{LOGIN}</header><h1>Label printer</h1><p>Sold out",
        f"<div>{LOGIN}</div><h1>Label printer</h1><p>Sold out",
        f"<h1>Label printer</h1><p>249 €</p>{LOGIN}",
        "<h1>Label printer</h1><p>In stock</p><p>Log in to see your price",
        "<h1>Login</h1><p>Operational since 09:12",
        "<h1>Offers</h1><p>None today</p><script>widget.elementId='px-captcha'</script>",
        "<h1>Contact</h1><form><textarea></textarea><p>Verify you are human</p><div class=g-recaptcha></div></form>",
        "<h1>Offers</h1><p>None today</p><script src='/cdn-cgi/challenge-platform/scripts/jsd/main.js'></script>",
        "<title>Example Status</title><h1>Scheduled maintenance</h1><p>The API is currently unavailable.",
        "<h1>Scheduled maintenance</h1><p>The lift is serviced on Monday.",
        "<h1>Label printer</h1><p>Temporarily unavailable",
        f"<h1>502 Bad Gateway</h1>{PROSE}",
        "<h1>Room 404</h1><p>Free",
        f"<h2>We value your privacy</h2>{COOKIES}<h1>Label printer</h1><p>Sold out",
        "<h1>Coming soon</h1>",
        "<h1>Loading dock</h1><p>Closed</p><noscript>Please enable JavaScript</noscript><div id=app></div>",
        "<header><h1>Spring fair</h1><p>Details to follow</header>",
        "<h1>Anmeldung</h1><p>Die Anmeldung ist noch geschlossen.",
        "<h1>Anmeldung zum Stadtlauf</h1><form><input type=email><button>Anmelden</button></form>",
        "<h1>Welcome back!</h1><p>The pool is open again.",
        "<h1>Security check</h1><p>Waiting time: 12 min",
        "<h1>Verification</h1><p>Your application is being reviewed.",
        "<h1>Waiting list</h1><p>Open<form><input name=name><div class=g-recaptcha></div></form>",
        "<h1>Appointments</h1><p>None are available. Please try again later.",
        "<h1>Import 12</h1><p>An error occurred in row 7.",
        "<title>Example Status</title><p>We are having technical difficulties.",
        "OK",
        "503",
    ],
    ids=lambda html: html[:50],
)
def test_a_page_that_only_resembles_a_block_page_is_read(html):
    assert page_lines(html)


@pytest.mark.parametrize(
    "html",
    [
        "<h1>404</h1>",
        f"<title>Page not found – Shop</title>{MENU}<p>Try the search.",
        "<h1>Oops! That page can’t be found.</h1>",
        "<h1>Seite nicht gefunden</h1>",
        "<h1>Uh-oh! That page can’t be found.</h1>",
        "<h1>Diese Seite existiert nicht</h1>",
    ],
    ids=lambda html: html[:40],
)
def test_a_not_found_page_sent_with_200_is_missing(html):
    with pytest.raises(SourceMissingError, match="the page says"):
        read_page(html, condition=EXISTS)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("https://shop.example.com/users/sign_in?next=/p/4711", "sign-in page"),
        ("https://login.example.net/common", "sign-in page"),
        ("https://consent.example.com/m", "consent"),
        ("https://www.shop.example.com/", "home page"),
    ],
)
def test_a_block_page_is_recognised_by_the_redirect_target(url, cause):
    with pytest.raises(SourceError, match=cause):
        read_page("<h1>Example</h1><p>Hello", url=url)
    assert page_lines("<h1>Example</h1><p>Hello", source=url) == ["Example", "Hello"]


def test_a_bot_check_is_recognised_by_its_header():
    with pytest.raises(SourceError, match="bot check"):
        read_page("<p>잠시만 기다리십시오", headers={"cf-mitigated": "challenge"})


def test_a_clause_that_the_watch_already_has_is_not_suggested():
    with pytest.raises(SourceError, match="“portal” may have expired"):
        read_page(f"<h1>Sign in</h1>{LOGIN}", using="portal")
    with pytest.raises(SourceError, match=r"^the page is empty\.$"):
        read_page("<div id=root></div><script src=a.js></script>", browser=True)


def test_a_meta_tag_can_be_selected_on_a_page_that_needs_javascript():
    html = "<meta name=version content=4.2><div id=root></div><script src=a.js></script>"
    assert page_lines(html, select="meta[name=version]") == ["4.2"]


def test_a_maintenance_notice_is_content_on_a_watched_maintenance_page():
    html = "<h1>Scheduled maintenance</h1><p>Saturday at two. Check back for updates."
    assert page_lines(html, source="https://example.com/maintenance")[0] == "Scheduled maintenance"
