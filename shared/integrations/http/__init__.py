"""Any HTTP service: an endpoint for `then call`, or the credentials for fetching a watched URL."""

from shared.integrations.http.actions import HttpCall
from shared.integrations.http.config import HttpConnection
from shared.interfaces.integration import Integration


class Http(Integration):
    kind = "http"
    title = "HTTP"
    connection_type = HttpConnection
    action_types = (HttpCall,)

    writer = "shared.integrations.http.writer:HANDLERS"
    webhook = "shared.interfaces.webhook:StandardWebhookVerifier"
    probe = "shared.integrations.http.probe:probe"
    token_renewal = "shared.integrations.http.config:renew_refresh_token"
