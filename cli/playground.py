"""Setting the four processes up to talk to the playground in place of Slack."""

from bot.slack.manifest import build_manifest
from cli.home import lock_home, playground_settings, prepare_home
from playground import files
from playground.config import HOST, POSTER_TOKEN_VARIABLE, SHOP_TOKEN_VARIABLE, allocate_endpoints, render_config
from shared.config import Config, load_config
from shared.jobs.lifecycle import Lifecycle
from shared.settings import Settings, local_url

_PRODUCTION_VARIABLES = (
    "WATCHGATE_PUBLIC_KEYS_FILE",
    "WATCHGATE_DATABASE_URL",
    "WATCHGATE_GATE_DATABASE_URL",
    "WATCHGATE_REDIS_URL",
    "WATCHGATE_GATE_TOKEN",
)
_PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY")  # Slack's client would use them for this machine too


def prepare_playground(
    settings: Settings, environ: dict[str, str], connections: bool
) -> tuple[Settings, dict[str, str], str]:
    """The playground's settings, the environment that its processes' variables are picked from, and its address."""
    real = load_config(settings.config_file)
    if not connections:
        real = Config(models=real.models, budgets=real.budgets)
    settings = playground_settings(settings)
    prepare_home(settings)
    lock_home(settings.home)
    wiring = allocate_endpoints(settings.home, reserved={settings.port, settings.gate_port})
    files.write_atomically(settings.config_file, render_config(wiring, real))
    kept = {
        name: value
        for name, value in environ.items()
        if name.upper() not in (*_PRODUCTION_VARIABLES, *_PROXY_VARIABLES)
    }
    kept.pop("WATCHGATE_PING_URL", None)  # a playground must not tell the monitor that the real one is well
    kept.pop("WATCHGATE_OPERATORS_CHANNEL", None)
    own = {
        "SLACK_BOT_TOKEN": wiring.bot_token,
        "SLACK_SIGNING_SECRET": wiring.signing_secret,
        "SLACK_API_URL": wiring.api_url,
        SHOP_TOKEN_VARIABLE: wiring.shop_token,
        POSTER_TOKEN_VARIABLE: wiring.poster_token,
        "WATCHGATE_ALLOW_NETWORKS": ",".join(map(str, [*settings.allow_networks, f"{HOST}/32"])),
        "WATCHGATE_REFUSE_PORTS": ",".join(map(str, [*settings.refuse_ports, wiring.page_port, wiring.slack_port])),
    }
    return settings, kept | own, wiring.page_url


def run(settings: Settings, life: Lifecycle) -> None:
    from playground.main import serve_playground  # the supervisor imports this module, and needs no web server

    request_url = f"{local_url(settings.host, settings.port)}/slack/events"
    with serve_playground(settings.home, build_manifest(None), request_url):
        life.run_until_stopped()
