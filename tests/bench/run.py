"""agent.nvim, bare Neovim and the peers in $PEERS, side by side against a mock provider. See doc/performance.md."""

import argparse
import os
import statistics
import sys

from lib import editor, headless, install, journal, system, wide

PARTS = {"editor": editor, "headless": headless, "wide": wide, "proxy": install, "journal": journal}
# Each peer runs the workloads that it is the best at.
PEERS = {
    "gp": {"start", "open", "open-20k", "open-100k", "send"},
    "codecompanion": {"stream", "stream-short", "burst"},
    "flemma": {"key"},
    "pi": {"prompt", "read", "bash", "bash-git"},
    "codex": {"prompt", "read", "bash", "bash-git"},
    "yach": {"headless"},
}


def measure(job, runs):
    """The samples of each row, or in their place why there are none."""
    samples, rows = [], [f"{job.name}: {row}" for row in job.rows]
    try:
        for _ in range(runs):
            with system.Scratch() as scratch:
                samples.append(list(job.run(scratch)))
    except system.Capped:
        return dict.fromkeys(rows, f">{system.CAP} s")
    except system.Failed as error:
        print(f"FAILED: {error}", file=sys.stderr)
        return dict.fromkeys(rows, "FAILED")
    return dict(zip(rows, zip(*samples), strict=True))


def number(value):
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def show(cell, summary=lambda samples: [statistics.median(samples)]):
    return cell if isinstance(cell, str) else " ".join(map(number, summary(cell)))


def table(results):
    rows = dict.fromkeys(row for cells in results.values() for row in cells)
    grid = [["", *results], ["---", *["--:"] * len(results)]]
    grid += [[row, *(show(cells.get(row, "")) for cells in results.values())] for row in rows]
    widths = [max(map(len, column)) for column in zip(*grid)]
    lines = [[first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])] for first, *rest in grid]
    return "\n".join("| " + " | ".join(line) + " |" for line in lines)


def make_plan(subjects, only, everything):
    """The (job, subject) pairs to run. Those that are compared come together."""
    by_name = {}
    for part, module in PARTS.items():
        for subject in subjects:
            for job in module.jobs(subject):
                names = {part, job.name}
                if names & only and (everything or names & PEERS.get(subject, names)):
                    by_name.setdefault(job.name, []).append((job, subject))
    return [step for steps in by_name.values() for step in steps]


def main():
    known = ["agent", "nvim", *PEERS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--subjects", default=",".join(known if os.environ.get("PEERS") else known[:2]), help="default: %(default)s"
    )
    parser.add_argument("--only", default=",".join(PARTS), help="workloads or parts; default: %(default)s")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--everything", action="store_true", help="run each peer's other workloads too")
    args = parser.parse_args()
    results = {subject: {} for subject in args.subjects.split(",")}
    if set(results) - set(known):
        parser.error("--subjects takes some of " + ",".join(known))
    plan = make_plan(results, set(args.only.split(",")), args.everything)
    if not plan:
        parser.error("those subjects have none of those workloads")

    system.isolate()
    for job, subject in plan:
        cells = measure(job, args.runs)
        results[subject].update(cells)
        for row, cell in cells.items():
            print(f"{subject}: {row}: {show(cell, sorted)}", file=sys.stderr)
    print(table(results))
    return any("FAILED" in cells.values() for cells in results.values())


if __name__ == "__main__":
    sys.exit(main())
