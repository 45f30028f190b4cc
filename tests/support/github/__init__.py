"""A loopback GitHub, built from GitHub's documents and its OpenAPI description.

with Hub() as hub:
    hub.connection(), hub.environment        # for watchgate.toml, and the variables that it names
    proxy = hub.repository("acme/proxy", labels=["bug"])
    issue = proxy.open("It crashes", "On start.", by="alice")
    issue.comment("Me too", by="bob"); issue.label("bug"); issue.close(by="carol")
    proxy.release("v2.0.0")
    hub.fail(502); hub.drop("POST", after_effect=True); hub.tokens.clear()
    issue.comments[-1].body, issue.labels, issue.state, hub.requests, hub.writes
"""

from tests.support.github.server import BOT_LOGIN, READ_TOKEN, WRITE_TOKEN, GithubServer, Token

__all__ = ["BOT_LOGIN", "READ_TOKEN", "WRITE_TOKEN", "GithubServer", "Token"]
