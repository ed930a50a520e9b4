"""agent.nvim alone, on large and awkward inputs. A "hold" is the longest that a key would have waited."""

import json
import re
import shutil
import statistics
import subprocess
from functools import partial
from pathlib import Path

from . import corpus, headless
from .editor import LINES, NORMAL, Editor, ms
from .headless import Session
from .system import Job, check, cpu, now, peak_rss_mb

PAUSE = 1  # seconds after which an edit has been saved and checked
SESSIONS, FILES = 10000, 50000


def hold(editor, keys, until=None):
    """Type `keys`, wait for the event `until` or else a pause, and return the hold in ms."""
    editor.restart_cap()
    editor.call("probe")
    editor.keys(NORMAL + keys + NORMAL)
    if until:
        editor.event(until)
    else:
        editor.sleep_until(now() + PAUSE)
    editor.idle(0.1)
    editor.ticks = editor.call("ticks")
    error = editor.call("state")["error"]
    check(not error, error)
    return editor.stall("timer")


def turn(editor, calls):
    """Send a prompt whose reply makes these calls: (the hold in ms, the results)."""
    for name, arguments in calls:
        editor.mock.queue(editor.api, [json.dumps(arguments)], tool=name)
    editor.mock.queue(editor.api, [corpus.END])
    held = hold(editor, "GoGo on" + NORMAL + "\x13", "turns")
    check(len(editor.mock.requests) == len(editor.mock.replies), "the turn ended early")
    return held, headless.results(editor.mock.requests[-1])


def open_text(scratch, text):
    """(an editor that shows this session, the ms that took)"""
    editor = Editor("agent", scratch)
    editor.call("load")
    scratch.write(scratch.cwd / "x.session.md", text)
    seconds, _ = editor.edit("x.session.md")
    editor.sleep_until(now() + PAUSE)
    return editor, seconds * 1000


def use_session(lines, scratch):
    editor, opening = open_text(scratch, corpus.tool_session(lines))
    moving = max(hold(editor, keys) for keys in ("50%]t]t[u]e\x06\x02", "]czz]t\t"))
    editing = max(hold(editor, keys) for keys in ("]aoA line\rand another", "]tdat", "u"))
    deleting = max(hold(editor, keys) for keys in ("dG", "u"))
    folding = max(hold(editor, "\\" + view) for view in "132")
    editor.keys("G")
    sending, _ = editor.send(corpus.deltas(200), 200)
    editor.finish(corpus.deltas(200))
    editor.events.pop("turns")
    calling, _ = turn(editor, [("bash", {"command": "echo hi"})] * 10)
    return opening, moving, editing, deleting, folding, sending * 1000, calling


def long_line(scratch):
    line = " ".join(next(corpus.code(60000, 60000)).split())
    editor, opening = open_text(
        scratch, f"# @user\n\n{(line * 2)[: 2 << 20]}\n\n# @assistant\n\nOK\n\n# @user\n\n{corpus.READY}\n"
    )
    return opening, hold(editor, "3Gix"), turn(editor, [])[0]


def many_sessions(scratch):
    session = Session("agent", scratch)
    session.run([("bash", {"command": "echo hi"})] * 10)
    model = Path(json.loads(scratch.run(session.argv[0], "sessions", "list", "--json")[1])[0]["audit"]).parent
    meta = json.loads((model / "meta.json").read_text())
    for n in range(SESSIONS - 2):
        store = shutil.copytree(model, model.with_name(f"copy{n}"))
        path = shutil.copy(meta["path"], Path(meta["path"]).with_name(f"copy{n}.session.md"))
        (store / "meta.json").write_text(json.dumps({**meta, "path": str(path)}))
    reporting, _ = scratch.run(session.argv[0], "report")
    listing, table = scratch.run(session.argv[0], "sessions", "list")
    editor = Editor("agent", scratch)
    editor.new()
    editor.call("probe")
    start = editor.call("ex", "lua require('agent').sessions()")
    picker = editor.event("picker")
    editor.idle(0.1)
    editor.ticks = editor.call("ticks")
    check(picker["count"] == SESSIONS == table.count("\n") - 1, f"{picker['count']} sessions in the picker")
    picking = editor.stall("timer")
    searching = hold(editor, ":AgentSearch echo hi\r")
    editor.shown("echo hi")
    return *ms(picker["at"] - start), picking, searching, *ms(reporting, listing)


def review(scratch):
    scratch.write(scratch.cwd / "a.py", "".join(f"value_{n} = old\n" for n in range(2000)))
    editor, _ = open_text(scratch, corpus.tool_session(LINES))
    turn(editor, [("bash", {"command": "sed -i 0~10s/old/new/ a.py"})])
    listing = hold(editor, ":AgentContext\r")
    editor.shown("estimated")
    reviewing = hold(editor, "q:AgentReview\r")
    editor.shown("value_")
    return reviewing, listing


def attempts(scratch):
    corpus.repository(scratch, FILES)
    session = Session("agent", scratch)
    for _ in range(2):
        session.mock.queue("openai-chat", [headless.REPLY])
    start, first = now(), len(session.mock.requests)
    subprocess.run(
        [*session.argv, "--attempts", "2"], cwd=scratch.cwd, env=scratch.env, capture_output=True, check=False
    )
    check(len(session.mock.requests) == first + 2, "the attempts were not sent")
    return ms(session.mock.requests[-1].arrived - start)


def call_times(session, calls, wanted):
    """The ms that each call took. Its result must match its pattern in `wanted`."""
    _, requests = session.run(calls)
    got = headless.results(requests[-1])
    check(
        len(got) == len(wanted) and all(map(re.search, wanted, got)), f"wrong results: {[text[:200] for text in got]}"
    )
    return ms(*(after.arrived - before.replied for before, after in zip(requests, requests[1:])))


def large_repository(scratch):
    corpus.repository(scratch, FILES)
    session, echo = Session("agent", scratch), ("bash", {"command": "echo hi"})
    first, _ = call_times(session, [echo] * 2, ["hi"] * 2)
    session.argv += ["--session", "../x.session.md"]
    change = ("bash", {"command": "sed -i s/self/this/ p7/*/*.py && echo done"})
    calls = [echo, echo, change, ("search", {"pattern": "no such text"}), ("glob", {"pattern": "**/m4999?.py"})]
    times = call_times(session, calls, ["hi", "hi", "done", "No matches", "m49999"])
    rewinding, _ = scratch.run(session.argv[0], "rewind", "--session", "../x.session.md", "--to", "1")
    check(not scratch.run("git", "diff", "--name-only")[1], "the rewind left changes")
    return first, *times, rewinding * 1000


def command_by_size(scratch):
    """The median command in an empty repository and in the large one, by turns."""
    empty, large = scratch.root / "empty", scratch.cwd
    corpus.repository(scratch, FILES)
    scratch.run("git", "init", "-q", empty)
    session = Session("agent", scratch)

    def command_in(project):
        scratch.cwd = project
        return statistics.median(call_times(session, [("bash", {"command": "echo hi"})] * 30, ["hi"] * 30))

    pairs = [(command_in(empty), command_in(large)) for _ in range(7)]
    in_empty, in_large = map(statistics.median, zip(*pairs))
    return in_empty, in_large, in_large / in_empty


def last_line_edit(scratch, text):
    """Write a file, and return the calls that change its last line."""
    scratch.write(scratch.cwd / "large.txt", text + "\nLASTMARK\n")
    edits = [{"old": "LASTMARK", "new": "the end"}]
    return [("read", {"path": "large.txt", "limit": 5}), ("edit", {"path": "large.txt", "edits": edits})]


def check_edited(scratch):
    check((scratch.cwd / "large.txt").read_text().endswith("\nthe end\n"), "the file was not edited")


def large_file(scratch):
    calls = last_line_edit(scratch, (next(corpus.code(50000, 50000)) * 50)[: 50 << 20])
    times = call_times(Session("agent", scratch), calls, ["", ""])
    check_edited(scratch)
    return times


def large_buffer(scratch):
    calls = last_line_edit(scratch, next(corpus.code(50000, 50000)) * 2)
    editor = Editor("agent", scratch)
    editor.call("ex", "edit large.txt")
    editor.new()
    held, _ = turn(editor, calls)
    check_edited(scratch)
    return [held]


def flood(scratch):
    calls, rss = [("bash", {"command": "seq 60000000 | head -c 500000000; echo; echo done"})], []
    session = Session("agent", scratch)
    session.mock.on_request = lambda _: rss.append(peak_rss_mb())
    (took,) = call_times(session, calls, ["done"])
    editor = Editor("agent", scratch)
    editor.new()
    return took, max(rss), turn(editor, calls)[0]


def twenty_streams(scratch):
    editor, count = Editor("agent", scratch), 20
    editor.new()
    for _ in range(count):
        editor.mock.queue(editor.api, corpus.deltas(1000), rate=200)
    before = cpu()
    for _ in range(count):
        editor.call("ex", "only | Agent Say hello")
    editor.until(lambda: len(editor.mock.requests) == count)
    editor.call("probe")
    editor.until(lambda: len(editor.events.get("turns", ())) == count)
    editor.ticks = editor.call("ticks")
    check(editor.events["turns"] == ["completed"] * count, f"the turns ended as {editor.events['turns']}")
    return editor.idle() - before, editor.stall("timer")


def over_tls(scratch):
    headless.make_certificate(scratch)
    editor = Editor("agent", scratch, scratch.home / "server.pem")
    editor.new()
    return ms(editor.send([corpus.END])[0])


def idle(scratch):
    corpus.repository(scratch, 500)
    editor, _ = open_text(scratch, corpus.tool_session(LINES))
    turn(editor, [("bash", {"command": "echo hi"})])
    editor.sleep_until(now() + 5)  # past 'updatetime'
    before = cpu()
    editor.sleep_until(now() + 5)
    return ms((cpu() - before) / 5)


def thinking_rounds(scratch):
    thoughts = [text for text, _ in zip(corpus.code(10, 40), range(200))]
    return headless.reads("agent", scratch, thoughts)[:1]


def jobs(subject):
    if subject != "agent":
        return
    uses = ["open, ms", "motions, hold", "edit and undo, hold", "delete half and undo, hold"]
    uses += ["change the view, hold", "send, ms", "ten calls, hold"]
    steps = ["first command ever", "first of a session", "next command", "one that changes 1,000 files"]
    steps += ["search", "glob", "rewind those"]
    yield Job("calls", uses, partial(use_session, LINES))
    yield Job("calls-huge", uses, partial(use_session, LINES * 10))
    yield Job("long-line", ["open, ms", "type in it, hold", "send, hold"], long_line)
    yield Job(
        "sessions", ["picker, ms", "picker, hold", "search, hold", "report, ms", "sessions list, ms"], many_sessions
    )
    yield Job("repository", [f"{step}, ms" for step in steps], large_repository)
    yield Job("bash-large", ["ms if empty", "ms in 50,000 files", "ratio"], command_by_size)
    yield Job("review", ["200 hunks, hold", "context list, hold"], review)
    yield Job("attempts", ["two copies of the repository, ms"], attempts)
    yield Job("file", ["read, ms", "edit, ms"], large_file)
    yield Job("buffer", ["edit, hold"], large_buffer)
    yield Job("output", ["ms", "peak MB", "hold"], flood)
    yield Job("streams", ["CPU s", "hold"], twenty_streams)
    yield Job("tls", ["first send in the editor, ms"], over_tls)
    yield Job("idle", ["CPU ms a second"], idle)
    yield Job("thinking", ["ms"], thinking_rounds)
