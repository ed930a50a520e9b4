"""A clone and build, and an npm install, in the sandbox: with the journal, and without it."""

import functools
import io
import json
import re
import statistics
import tarfile
from pathlib import Path

from . import corpus
from .headless import Session, results
from .system import Job, check

PAIRS = 3
# A process has one listener at most, so under this program there is no journal.
SUPERVISOR = """
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv) {
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog filter = {1, &allow};
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    dup(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter));
    return execv(argv[1], argv + 1);
}
"""


def prepare_build(scratch):
    """A repository of 400 files, of which 40 are compiled."""
    function = 'int f{0}_{1}(int x) {{ for (int i = 0; i < x; i++) x += printf("%d", i * {1}); return x; }}\n'
    for n in range(40):
        text = "#include <stdio.h>\n" + "".join(function.format(n, i) for i in range(20))
        scratch.write(scratch.cwd / f"src/m{n}.c", text)
    scratch.write(
        scratch.cwd / "Makefile",
        "CFLAGS = -O2 -fPIC -MMD\nlib.so: $(patsubst %.c,%.o,$(wildcard src/*.c))\n\t$(CC) -shared -o $@ $^\n",
    )
    corpus.repository(scratch, 360)
    return "git clone -q --no-local . made && make -sj2 -C made", "made"


def prepare_npm(scratch):
    """150 packages as tarballs, with 4,500 files and 25 MB in them."""
    texts, packages = corpus.code(20, 300), {}
    for n in range(150):
        files = {f"lib/d{i // 8}/m{i}.js": next(texts) for i in range(29)}
        files["package.json"] = json.dumps({"name": f"p{n}", "version": "1.0.0"})
        packages[f"p{n}"] = f"file:p{n}.tgz"
        with tarfile.open(scratch.cwd / f"p{n}.tgz", "w:gz", compresslevel=1) as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(f"package/{name}")
                member.size = len(text.encode())
                archive.addfile(member, io.BytesIO(text.encode()))
    scratch.write(scratch.cwd / "package.json", json.dumps({"dependencies": packages}))
    scratch.write(scratch.cwd / ".gitignore", "node_modules\n")
    scratch.commit()
    return "npm install --offline --no-audit --no-fund --no-update-notifier", "node_modules"


def compare(prepare, scratch):
    """With the journal the whole call counts. Without it only the command does, and not the scan around it."""
    command, product = prepare(scratch)
    scratch.write("outer.c", SUPERVISOR)
    scratch.run("cc", "-o", scratch.home / "outer", scratch.home / "outer.c")
    session = Session("agent", scratch)
    plain = [*session.argv, "--approval", "full"]
    line = f"start=$(date +%s%N); {command} && echo took $(($(date +%s%N) - start))"

    def run(*outer):
        session.argv = [*outer, *plain]
        _, requests = session.run([("bash", {"command": "true"}), ("bash", {"command": line})])
        took = re.search(r"took (\d+)", results(requests[-1])[-1])
        check(took, f"it failed: {results(requests[-1])}")
        (scratch.cwd / product).rename(scratch.root / f"made{len(session.mock.requests)}")
        return int(took[1]) / 1e6 if outer else (requests[2].arrived - requests[1].replied) * 1000

    run()  # untimed: it fills the caches
    pairs = [(run(), run(scratch.home / "outer")) for _ in range(PAIRS)]
    records = "".join(path.read_text() for path in scratch.home.rglob("changes.jsonl"))
    check('"inferred"' in records, "the journal was never off")
    journaled, bare = map(statistics.median, zip(*pairs))
    return journaled, bare, journaled / bare


def jobs(subject):
    rows = ["ms with the journal", "ms without", "ratio"]
    if subject == "agent":
        yield Job("clone-build", rows, functools.partial(compare, prepare_build))
    if subject == "agent" and Path("/usr/bin/npm").exists():
        yield Job("npm-install", rows, functools.partial(compare, prepare_npm))
