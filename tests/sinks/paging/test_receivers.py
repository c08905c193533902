"""Programs, functions and Apprise. Slack and PagerDuty are mocks, behind Apprise's real code."""

import json
import sys

import pytest
import yaml
from apprise.plugins import pagerduty, slack

from tests.docs.manual import blocks
from tests.sinks.paging.hooks import AT_ONCE, notifier, play, queued, span, until
from wattkeep.model.errors import InputError
from wattkeep_sinks.outbox import TryAgain
from wattkeep_sinks.paging import chat
from wattkeep_sinks.paging.receiver import Failed, Refused

NAMES = "<!channel> =cmd() a,b c=d <script> $(touch x); @everyone & <@U1>"
FIRED, ENDED = span("caps-exhausted", "msb-1", "critical", 0, 9, f"Pause {NAMES}.")
SLACK = {"type": "apprise", "url": "slack://T1JJ3T3L2/A1BRTD4JD/s3cretIajkdnlazkcOXrIdevi7FQ"}


@pytest.fixture
def hook(tmp_path):
    return lambda *routes: notifier(tmp_path, *routes, paging=AT_ONCE)


async def fire_and_resolve(made):
    await made.start()
    made.offer([FIRED])
    made.offer([ENDED])
    await made.close()
    assert (made.dropped, made.rejected) == (0, 0)


async def test_a_program_gets_json_on_stdin_and_is_run_again_if_it_fails(hook, tmp_path):
    script = (
        "import sys; log = open('log', 'a+'); first = not log.tell(); log.write(input() + '\\n')"
    )
    command = [sys.executable, "-c", f"{script}; sys.exit(first)", "$HOME; touch x"]
    await fire_and_resolve(hook({"type": "command", "command": command}))
    notices = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [each["status"] for each in notices] == ["firing", "firing", "resolved"]
    assert NAMES in notices[0]["summary"]
    assert not (tmp_path / "x").exists()


async def test_a_program_that_hangs_is_ended(hook):
    (route,) = hook({"type": "command", "command": ["sleep", "600"], "timeout_s": "50ms"}).routes
    with pytest.raises(Failed, match="did not finish"):
        await route.receiver.send(b"{}")


HOOKS = """\
import pathlib, threading
def note(notice):
    with pathlib.Path(__file__).with_name("log").open("a") as log:
        print(notice["status"], file=log)
async def note_later(notice):
    note(notice)
def hang(notice):
    note({"status": "hanging"})
    threading.Event().wait()
def fail(notice):
    raise SystemExit("s3cret")
"""


@pytest.mark.parametrize("name", ["mine.py:note", "mine.py:note_later", "mine:note", "noted"])
async def test_a_function_is_found_in_a_file_a_module_or_an_entry_point(
    hook, tmp_path, monkeypatch, name
):
    (tmp_path / "mine.py").write_text(HOOKS)
    (info := tmp_path / "mine-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[wattkeep.receivers]\nnoted = mine:note\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "mine", raising=False)
    await fire_and_resolve(hook({"type": "python", "function": name}))
    assert (tmp_path / "log").read_text().split() == ["firing", "resolved"]


async def test_a_function_that_hangs_or_exits_stops_nothing_else(hook, receiver, tmp_path, caplog):
    (tmp_path / "mine.py").write_text(HOOKS)
    routes = [
        {"type": "python", "function": f"mine.py:{f}", "timeout_s": 0.2} for f in ("hang", "fail")
    ]
    made = hook(*routes, {"url": receiver.url})
    await made.start()
    made.offer([FIRED])
    await until(
        lambda: receiver.posts and "no answer" in caplog.text and "SystemExit" in caplog.text
    )
    with pytest.raises(TryAgain):
        await made.routes[0].receiver.send(next(iter(made.routes[0].outboxes["alert"])))
    await made.let_go()
    assert (tmp_path / "log").read_text().split() == ["hanging"]
    assert "s3cret" not in caplog.text


@pytest.fixture
def services(receiver, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(slack.NotifySlack, "webhook_url", receiver.url)
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", receiver.url)
    monkeypatch.setattr(chat, "_PAUSE_S", 0)
    receiver.answer = lambda _: receiver.replies.pop(0) if receiver.replies else (200, {}, b"ok")
    return receiver


async def test_in_slack_a_name_stays_text(hook, services):
    await fire_and_resolve(hook(SLACK))
    fired, ended = (json.dumps(post.json, ensure_ascii=False) for post in services.posts)
    assert "CRITICAL caps-exhausted at msb-1" in fired
    assert "RESOLVED" in ended
    assert "&lt;!channel&gt; =cmd() a,b c=d &lt;script&gt;" in fired.replace("\u200b", "")
    assert not any(text in fired + ended for text in ("<", "@everyone"))


async def test_pagerduty_is_resolved_under_the_key_that_triggered_it(hook, services):
    made = hook({"type": "apprise", "url": "pagerduty://routing@key"})
    await made.start()
    for each in (FIRED, *span("swap-node", "x" * 2000, "critical", 0), ENDED):
        made.offer([each])
    await made.close()
    fired, other, ended = (post.json for post in services.posts)
    assert [each["event_action"] for each in (fired, other, ended)] == ["trigger"] * 2 + ["resolve"]
    assert fired["dedup_key"] == ended["dedup_key"] != other["dedup_key"]
    assert fired["payload"]["severity"] == "critical"
    assert max(len(other["payload"]["summary"]) / 1024, len(other["dedup_key"]) / 255) <= 1


@pytest.mark.parametrize(
    ("status", "kind"), [(429, TryAgain), (503, TryAgain), (400, Failed), (410, Refused)]
)
async def test_only_what_may_pass_is_tried_again_and_the_url_is_not_logged(
    hook, services, caplog, status, kind
):
    made = hook(SLACK)
    made.offer([FIRED])
    services.replies = [(status, {}, b"")]
    with pytest.raises(kind, match=f"HTTP {status}"):
        await made.routes[0].receiver.send(next(iter(made.routes[0].outboxes["alert"])))
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(
    ("route", "message"),
    [
        ({"url": "htp://127.0.0.1/s3cret"}, "not a URL"),
        ({"url_env": "NO_SUCH_VARIABLE"}, "holds no url"),
        ({"url": "http://127.0.0.1", "secret_file": "short"}, "24 to 64 bytes"),
        ({"type": "alertmanager", "url": ["http://127.0.0.1", "s3cret"]}, "not a URL"),
        ({"type": "alertmanager", "url": "http://127.0.0.1", "events": ["reroute"]}, "no reroute"),
        ({"type": "apprise", "url": "slak://s3cret"}, "Apprise does not take"),
        ({"type": "command", "command": "page.sh --now"}, "give a list"),
        ({"type": "command", "command": ["./short"]}, "no program"),
        ({"type": "command"}, '"command" is missing'),
        ({"command": ["true"]}, "not for `type: webhook`"),
        ({"type": "python", "function": "json:lodes"}, "cannot be loaded"),
        ({"type": "python", "function": "os:sep"}, "not a function of one argument"),
        ({"type": "python", "function": "nobody"}, "entry point"),
        ({"url": "http://127.0.0.1", "rules": ["overlaod"]}, 'did you mean "overload"'),
        ({"url": "http://127.0.0.1", "places": ["msb1"]}, 'did you mean "msb-1"'),
    ],
)
def test_a_bad_setting_is_an_error_at_the_start_with_its_line(hook, tmp_path, route, message):
    (tmp_path / "short").write_text("s3cret")
    with pytest.raises(InputError, match=rf"hooks.yaml:\d+: .*{message}") as refusal:
        hook(route)
    assert "s3cret" not in str(refusal.value)


def test_the_manuals_example_loads(tmp_path, monkeypatch):
    for name in ("TICKETS_URL", "HEARTBEAT_URL"):
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    monkeypatch.setenv("PAGERDUTY_URL", "pagerduty://routing@key")
    monkeypatch.setenv("TICKETS_SECRET", "whsec_" + "A" * 44)
    example = yaml.load(blocks("guides/operate.md#alerts", "yaml")[0], yaml.BaseLoader)
    made = notifier(tmp_path, *example.pop("receivers"), **example)
    play(made, [span("msb-nearly-full", "msb-1", "warning", 0)], range(20))
    assert [each["next"] for each in queued(made, 1)] == ["Place no new job under it."]
