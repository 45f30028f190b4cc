"""Real MCP servers, watched and acted through by the real processes: git over stdio, and workbooks over HTTP."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import openpyxl
import psutil
import pytest

from shared.text.toml import to_toml
from tests.support.gate import APPROVER
from tests.support.mcp import is_running
from tests.support.servers import free_port, is_listening
from tests.support.system import configured_system, visible_text
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

TOKEN = "workbook-token-0123456789"
CONNECTIONS = """
[connections.books]
kind = "mcp"
url = "http://127.0.0.1:{port}/mcp"
users = "everyone"
approvers = ["U02"]
read_token_env = "BOOKS_READ"
write_token_env = "BOOKS_WRITE"
fixed = {{ path = "stock.xlsx" }}

[connections.books.tools]
read_range = {{ effect = "read" }}
delete_sheet = {{ effect = "deletion" }}

[connections.books.tools.create_sheet]
effect = "record"
undo = {{ tool = "delete_sheet", args = {{ sheet = "${{new_name}}" }} }}

[connections.repo]
kind = "mcp"
command = ["mcp-server-git", "-r", {repo}]
users = "everyone"
approvers = ["U02"]
fixed = {{ repo_path = {repo} }}
"""


def git(repo, *arguments):
    command = ["git", "-C", repo, "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    return subprocess.check_output(command, text=True)


def save_stock(file, count):
    workbook = openpyxl.Workbook()
    workbook.active.title = "Stock"
    workbook.active.append(["Bolts", count])
    workbook.save(file)


@contextmanager
def workbook_server(folder):
    port = free_port()
    program = Path(sys.executable).with_name("excel-mcp-server")
    command = [program, "streamable-http", "--allow-dir", folder, "--port", str(port)]
    with subprocess.Popen(command, env={"EXCEL_MCP_AUTH_TOKEN": TOKEN}, cwd=folder) as server:
        try:
            eventually(lambda: is_listening(port))
            yield port
        finally:
            server.kill()


@pytest.fixture(scope="module")
def system(tmp_path_factory):
    home, repo, books = (tmp_path_factory.mktemp(name) for name in ("home", "repo", "books"))
    git(repo, "init", "-q")
    git(repo, "commit", "-q", "--allow-empty", "-m", "Start")
    with workbook_server(books) as port, configured_system(home) as system:
        system.repo, system.stock = repo, books / "stock.xlsx"
        system.env |= {"BOOKS_READ": TOKEN, "BOOKS_WRITE": TOKEN}
        with (home / "watchgate.toml").open("a", buffering=1) as file:
            file.write(CONNECTIONS.format(port=port, repo=to_toml(str(repo))))
            file.write(system.cli("tools", "repo").stdout)
        system.start()
        yield system
        started = [process.pid for process in psutil.Process(system.process.pid).children(recursive=True)]
        system.stop()
        eventually(lambda: not any(map(is_running, started)))
        assert "Traceback" not in system.log()
        assert TOKEN not in system.log()


def test_a_commit_leads_to_a_card_that_creates_a_branch(system):
    channel = system.new_channel()
    number = channel.watch('tool:repo/git_log(max_count=1) then call repo/git_create_branch(branch_name="review")')

    git(system.repo, "commit", "-q", "--allow-empty", "-m", "Fix the login")
    channel.command(f"check {number}")
    card = channel.card()
    assert "review" not in git(system.repo, "branch")
    system.slack.press(APPROVER, card, "approve")

    assert "Fix the login" in visible_text(card)
    assert f"git_create_branch on mcp-server-git -r {system.repo}" in visible_text(card)
    assert channel.card(saying="Created branch 'review'")
    assert "review" in git(system.repo, "branch")


def test_a_remote_server_is_watched_and_acted_through_and_the_action_is_undone(system):
    save_stock(system.stock, 120)
    channel = system.new_channel()
    number = channel.watch('tool:books/read_range(sheet="Stock") then call books/create_sheet(new_name="Order")')

    save_stock(system.stock, 95)
    channel.command(f"check {number}")
    system.slack.press(APPROVER, channel.card(saying="95"), "approve")
    done = channel.card(saying="The server answered")
    assert openpyxl.load_workbook(system.stock).sheetnames == ["Stock", "Order"]

    system.slack.press(APPROVER, done, "undo")
    system.slack.press(APPROVER, channel.card(1, saying="delete_sheet on"), "approve")
    channel.card(1, saying="The server answered")
    assert openpyxl.load_workbook(system.stock).sheetnames == ["Stock"]


def test_a_wrong_argument_is_refused_at_the_first_check_with_the_nearest_name(system):
    channel = system.new_channel()

    channel.send('tool:books/read_range(shet="Stock")')

    def replies():
        return "".join(map(visible_text, [*channel.ephemerals("U01"), *channel.posted("notice")]))

    assert eventually(lambda: "Did you mean “sheet”?" in replies())
    assert "Watching #" not in replies()
