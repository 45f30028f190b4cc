import pytest

from cli.doctor.credentials import model_probes
from cli.environments import process_environment
from shared.config import FREE_PRICE, Config, ModelPrice, ModelsConfig, ModelServer, load_config
from shared.errors import UserError
from shared.settings import load_settings

LOCAL = '[models.servers.Local]\nurl = "http://127.0.0.1:8080"\nmodel = "small"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "watchgate.toml").write_text(text)
        return load_config(tmp_path / "watchgate.toml")

    return load


def test_settings_are_accepted_in_the_forms_that_people_type(load):
    config = load(
        '[models]\ndecide = "Claude-Opus-5-5, local"\neffort = "Low"\n'
        'prices.claude-opus-5-5 = {input = 3, output = "15"}\n'
        f'{LOCAL}[budgets]\nwatch_per_day = "$2.50"'
    )
    assert config.models.decision_models == ["claude-opus-5-5", "local"]
    assert config.models.effort == "low"
    assert config.models.price("claude-opus-5-5") == ModelPrice(input=3, output=15)
    assert config.budgets.limit("watch", "day") == 2.5
    assert config.budgets.limit("watch", "month") == 5


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ('[models]\ndecide = ["claude-opus-5.5"]', "decide names .* no known price. Did you mean “claude-opus-5-5”"),
        ('[models]\ncondense = "llama"', r'condense names “llama”.*\[models.prices."llama"\]'),
        ("[models]\ndecide = []", "models.decide: "),
        ('[models]\ndecides = ["x"]', "models.decides is not a setting. Did you mean “decide”"),
        (f"{LOCAL}[models.prices.locl]\ninput = 1\noutput = 1", "“locl”, which is not in use. Did you mean “local”"),
        ("[models.prices.claude-opus-5-5]\ninput = 1", "models.prices.claude-opus-5-5.output is required"),
        (f'{LOCAL}key_env = "sk-secret"', "key_env: must be the name of an environment variable"),
        (LOCAL.replace("//", "//me:sk-secret@"), "url: must hold no password"),
        (LOCAL + LOCAL.replace("Local", "local"), "models.servers: two names differ only in letter case"),
        ("[budgets]\nwatch_per_day = -1", "budgets.watch_per_day: .* greater than or equal to 0"),
        ("[budgets]\nwatch_per_day = true", "must be a number of US dollars"),
        ('[budgets]\nwatch_per_day = "1,500"', "must be a number of US dollars"),
        ("[budgets]\nwatch_per_day = nan", "budgets.watch_per_day: "),
        ("[budgets]\nwatch_day = 1", "Did you mean “watch_per_day”"),
    ],
)
def test_a_wrong_setting_is_named(load, text, error):
    with pytest.raises(UserError, match=error) as raised:
        load(text)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize("path", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_a_server_url_may_be_given_in_any_usual_form(path):
    assert ModelServer(url=f"http://127.0.0.1:1{path}", model="m").endpoint == "http://127.0.0.1:1/v1/chat/completions"


def test_models_and_budgets_do_not_affect_the_policy_version(load):
    assert load(f"{LOCAL}[budgets]\nuser_per_day = 9").version == Config().version
    assert load("[policy]\ncard_days = 9").version != Config().version


def test_only_the_worker_gets_a_servers_key(load):
    config = load(f'{LOCAL}key_env = "LOCAL_KEY"')
    processes = ("bot", "gate", "worker", "executor")
    assert [process for process in processes if process_environment(process, {"LOCAL_KEY": "secret"}, config)] == [
        "worker"
    ]


@pytest.mark.parametrize(("pasted", "key"), [(' "sk-secret"\n', "sk-secret"), ('""', None), (" ", None)])
def test_the_key_is_read_as_pasted(monkeypatch, pasted, key):
    monkeypatch.setenv("ANTHROPIC_API_KEY", pasted)
    loaded_key = load_settings().anthropic_api_key
    assert (loaded_key and loaded_key.get_secret_value()) == key


@pytest.mark.parametrize(("name", "value"), [("ANTHROPIC_API_KEY", "sk-\nsecret"), ("ANTHROPIC_BASE_URL", "secret")])
def test_a_wrong_variable_is_named_but_not_shown(monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    with pytest.raises(UserError, match=f"^{name}: ") as raised:
        load_settings()
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    "host", ["localhost:11434", "127.0.0.1", "[::1]", "192.168.1.5", "100.100.1.1", "ollama", "host.docker.internal"]
)
def test_a_local_server_without_a_key_is_free(host):
    assert ModelsConfig(servers={"a": {"url": f"http://{host}/v1", "model": "m"}}).price("a") == FREE_PRICE


@pytest.mark.parametrize(
    "server",
    [
        {"url": "https://api.openai.com/v1", "key_env": "KEY"},
        {"url": "https://gateway.example.com/v1"},
        {"url": "https://localhost.example.com/v1"},
        {"url": "http://8.8.8.8/v1"},
        {"url": "http://127.0.0.1:4000/v1", "key_env": "KEY"},
    ],
)
def test_any_other_server_is_charged_for_until_it_is_given_a_price(server):
    servers = {"a": server | {"model": "m"}}
    assert ModelsConfig(servers=servers).price("a") == ModelPrice(input=10, output=50)
    assert ModelsConfig(servers=servers, prices={"a": {"input": 0, "output": 0}}).price("a") == FREE_PRICE


def test_the_deadline_leaves_time_for_the_longest_answer_unless_it_is_set(load):
    routing = load(LOCAL).models
    assert [routing.timeout("claude-opus-5-5", tokens) for tokens in (3000, 15_000, 30_000)] == [120, 375, 600]
    assert routing.timeout("local", 3000) == 600
    assert load(f"[models]\ntimeout_seconds = 45\n{LOCAL}").models.timeout("local", 30_000) == 45


def test_the_example_of_the_first_releases_manual_still_works_and_doctor_asks_for_a_price(
    llm, claude, load, monkeypatch
):
    config = load(
        '[models]\ndecide = ["claude-opus-5-5", "claude-sonnet-5-6", "local"]\ncondense = "claude-haiku-5-5"\n'
        f'effort = "low"\n[models.servers.local]\nurl = "{claude.url}/v1"\nmodel = "qwen3-8b"\n'
        'key_env = "LOCAL_MODEL_KEY"\n[budgets]\nwatch_per_day = 0.50\nworkspace_per_month = 40'
    )
    claude.chat_key = "local-key"
    monkeypatch.setenv("LOCAL_MODEL_KEY", claude.chat_key)
    llm.configure(config.budgets.model_dump(), **config.models.model_dump())
    claude.fail(529, times=2)
    assert llm.ask().model == "local"
    result = dict(model_probes(llm.settings, config))["model local"]()
    assert result.endswith(
        "budgets assume $10 and $50 for a million tokens in and out: give its own under [models.prices.local]"
    )
