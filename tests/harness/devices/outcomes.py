"""What the device and Slurm tests ask of a database, and a repository to judge."""

import sqlite3
from contextlib import closing

JOURNALED = ("run", "commands.cpp", "--filter", "before|held|after")
ALL_OK = [(name, "ok") for name in ("after/n=3", "after/n=4", "after/n=5", "before/n=1", "before/n=2", "held")]

# It reports the size and the time that the commit's `state` gives, and waits while $BOARD/hold-<size> exists.
WORKER = r"""
. ./state
while read -r request; do
  case $request in
    *'"hello"'*) echo '{"protocol":1}' ;;
    *'"open"'*) echo '{"declare":[{"name":"ms","unit":"ms"},{"name":"code","unit":"B","deterministic":true}]}' ;;
    *'"sample"'*)
      while [ -e "$BOARD/hold-$size" ]; do touch "$BOARD/held"; sleep 0.1; done
      echo '{"metrics":{"ms":'$ms',"code":'$size',"run_peak_bytes":100000000}}' ;;
    *'"close"'*) exit ;;
    *) echo '{"skipped":"no"}' ;;
  esac
done
"""


def query(database, sql, *parameters):
    with closing(sqlite3.connect(database, timeout=120)) as connection:
        return connection.execute(sql, parameters).fetchall()


def statuses(database):
    """Of every stored result, so a doubled one shows."""
    return query(database, "SELECT name, status FROM results ORDER BY name")


def accuracy(database, device):
    rows = query(database, "SELECT cell, metric, value FROM measurements WHERE device = ?", device)
    return {(cell, metric): value for cell, metric, value in rows if metric in ("kl", "perplexity", "top1")}


def assert_same_accuracy(found, expected):
    """Within each metric's floors."""
    floors = {"kl": (0.05, 1e-4), "perplexity": (0.005, 0), "top1": (0.01, 0)}
    assert found
    for (cell, metric), value in found.items():
        relative, absolute = floors[metric]
        assert abs(value - expected[cell, metric]) <= max(absolute, relative * expected[cell, metric]), (cell, metric)


def make_repository(rig, name, states):
    """One commit for each state. Gives the flags that measure it, and the commits."""
    folder = rig.write(f"{name}/worker.sh", WORKER).parent
    git = ("git", "-C", folder, "-c", "user.name=Ada", "-c", "user.email=ada@localhost")
    rig.run(*git, "init", "-q")
    for number, state in enumerate(states):
        rig.write(f"{name}/state", f"{state} # {number}\n")
        rig.run(*git, "add", "-A")
        rig.run(*git, "commit", "-qm", f"Change {number}")
    return ("--repo", folder, "--worker", "sh worker.sh"), rig.run(*git, "rev-list", "--reverse", "HEAD").stdout.split()
