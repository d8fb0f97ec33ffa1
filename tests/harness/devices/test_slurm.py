"""--executor slurm on a real munged, slurmctld and two slurmd nodes."""

import json
import signal

import pytest
from outcomes import ALL_OK, JOURNALED, accuracy, assert_same_accuracy, make_repository, query, statuses
from rig import Board, Cluster, finish, pull_plug, send, wait_for

SLURM = ("--executor", "slurm")
LIVE = "pending,running,completing"

# What a user's shell may set. Heeded, each would hide Assay's jobs from it, spare them, or block it.
PROFILE = {"SQUEUE_STATES": "completed", "SQUEUE_FORMAT2": "jobid", "SCANCEL_STATE": "suspended", "SBATCH_WAIT": "1"}

# A limit on queued jobs needs Slurm's accounting database, so this stands in for one, in sbatch's own words.
ONE_JOB_AT_A_TIME = """#!/bin/sh
[ -z "$(squeue --noheader)" ] && exec {tools}/bin/sbatch "$@"
echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2
echo 'sbatch: error: Batch job submission failed: Job violates accounting/QOS policy' >&2
exit 1
"""


@pytest.fixture(scope="module")
def cluster(rig):
    return Cluster(rig, licences=["board"])


@pytest.fixture(scope="module")
def board(rig):
    return Board(rig, "board")


class Held:
    """A run through Slurm, stopped in its cell `held`."""

    def __init__(self, rig, cluster, folder, database):
        self.folder, self.options = folder, {"env": {"BOARD": str(folder)} | PROFILE}
        self.command = (*JOURNALED, *SLURM, "--db", database)
        (folder / "hold").touch()
        self.running = rig.start_assay(*self.command, **self.options)
        wait_for((folder / "held").exists)
        wait_for(lambda: len(statuses(database)) == 4 and len(cluster.jobs(states=LIVE)) == 1)
        self.job, self.node = cluster.jobs("%i %N", "running")[0].split()

    def release(self):
        (self.folder / "hold").unlink()

    def journal(self):
        return sorted((self.folder / "journal").read_text().split())


@pytest.fixture
def held(rig, cluster, tmp_path, database):
    return Held(rig, cluster, tmp_path, database)


def test_smoke_is_as_accurate_through_slurm_as_here(rig, cluster, board, database):
    here = {"env": {"ASSAY_DEVICE": "host"}}
    rig.assay("run", "smoke", "--db", "local.db", **here)
    rig.assay("run", "smoke", *SLURM, "--db", database, **here)
    rig.assay("run", "smoke", *SLURM, "--filter", "native/int8", "--device", "ssh://board?name=board", "--db", database)
    expected = accuracy(rig.folder / "local.db", "host")
    assert accuracy(database, "host").keys() == expected.keys()
    for device in ("host", "board"):
        assert_same_accuracy(accuracy(database, device), expected)

    jobs = [line.split() for line in cluster.jobs("%W %m")]
    assert len(jobs) < len(statuses(database))
    assert [licence for licence, _ in jobs].count("board:1") == 1
    assert all(256 < int(memory.removesuffix("M")) < 1024 for _, memory in jobs)
    assert list((rig.folder / "cache/slurm").iterdir()) == []


def test_a_missing_licence_is_named(rig, cluster, database):
    refused = rig.assay(*JOURNALED, *SLURM, "--device", "ssh://other", "--db", database, status=2)
    assert "add ssh___other:1 to Licenses=" in refused.stderr


def test_a_limit_on_queued_jobs_is_waited_out(rig, cluster, database):
    sbatch = rig.write("limited/sbatch", ONE_JOB_AT_A_TIME.format(tools=rig.tools))
    sbatch.chmod(0o755)
    limited = {"PATH": f"{sbatch.parent}:{rig.environment['PATH']}"}
    ran = rig.assay("run", "smoke", *SLURM, "--filter", "native/int8", "--db", database, env=limited)
    assert ran.stderr.count("QOSMaxSubmitJobPerUserLimit") == 1
    assert {status for _, status in statuses(database)} == {"ok"}


def test_a_requeued_job_repeats_only_what_it_had_not_finished(rig, held, database):
    rig.run("scontrol", "requeue", held.job)
    wait_for(lambda: not rig.is_running("BOARD/hold"))
    held.release()
    finish(held.running)
    assert statuses(database) == ALL_OK and held.journal() == list("12345")


def test_a_dead_node_loses_nothing(cluster, held, database):
    pull_plug(cluster.nodes[held.node])
    held.release()
    finish(held.running)
    cluster.boot(held.node)
    assert statuses(database) == ALL_OK and held.journal() == list("12345")


def test_a_job_that_vanishes_is_submitted_again(rig, held, database):
    rig.run("scancel", held.job)
    wait_for(lambda: not rig.is_running("BOARD/hold"))
    held.release()
    finish(held.running)
    assert statuses(database) == ALL_OK and held.journal() == list("12345")


def test_a_restarted_coordinator_takes_over_its_jobs(rig, cluster, held, database):
    send(held.running, signal.SIGKILL)
    held.running.wait()
    jobs = set(cluster.jobs())
    resumed = rig.start_assay(*held.command, "--resume", **held.options)
    assert "(resumed)" in resumed.stderr.readline()
    held.release()
    finish(resumed)
    assert statuses(database) == ALL_OK and held.journal() == list("12345")
    assert set(cluster.jobs()) <= jobs and len(query(database, "SELECT * FROM runs")) == 1


def test_ctrl_c_cancels_the_jobs(rig, cluster, held, database):
    send(held.running, signal.SIGINT)
    assert "--resume" in finish(held.running, status=3).stderr
    wait_for(lambda: cluster.jobs(states=LIVE) == [] and not rig.is_running("BOARD/hold"))
    assert [status for _, status in statuses(database)] == ["ok"] * 4


def test_both_sides_of_a_gate_share_one_job(rig, cluster, board, database):
    project, (base, head) = make_repository(rig, "gated", ["ms=10 size=1000", "ms=20 size=1000"])
    earlier = set(cluster.jobs("%i %W"))
    gate = ("gate", *project, "--base", base, "--head", head, "--device", "ssh://board?name=board", *SLURM)
    findings = json.loads(rig.assay(*gate, "--db", database, "--json", status=1).stdout)["findings"]
    assert [(each["metric"], each["after"]) for each in findings if each["verdict"] == "worse"] == [
        ("ms", pytest.approx(20))
    ]
    assert [job.split()[1] for job in set(cluster.jobs("%i %W")) - earlier] == ["board:1"]
    assert query(database, "SELECT kind, device FROM runs") == [("gate", "board")] * 2


def test_a_nightly_confirms_and_bisects_through_slurm(rig, cluster, board, database):
    project, commits = make_repository(rig, "nightly", [f"ms={10 if n < 2 else 20} size=1000" for n in range(4)])
    nightly = ("nightly", *project, "--device", "ssh://board?name=board", *SLURM, "--db", database, "--json")
    rig.assay(*nightly, "--head", commits[0])
    earlier = set(cluster.jobs("%i %W"))
    alerts = json.loads(rig.assay(*nightly, "--head", commits[-1], status=1).stdout)["alerts"]
    assert [(alert["metric"], alert["culprit"]) for alert in alerts] == [("ms", commits[2])]
    licences = [job.split()[1] for job in set(cluster.jobs("%i %W")) - earlier]
    assert len(licences) >= 3 and set(licences) == {"board:1"}
