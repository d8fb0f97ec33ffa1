"""Kills at random moments, and full disks. $ASSAY_KILLS sets the number of kills for each command."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

KILLS = int(os.environ.get("ASSAY_KILLS") or 4)
SMOKE = ("run", "smoke", "--filter", "native/(int8|8da4w)/")

WORKER = r"""
. ./state
while read -r request; do
  case $request in
    *'"hello"'*) echo '{"protocol":1}' ;;
    *'"open"'*) echo '{"declare":[{"name":"ms","unit":"ms"}]}' ;;
    *'"sample"'*) echo '{"metrics":{"ms":'$ms',"run_peak_bytes":100000000}}' ;;
    *'"close"'*) exit ;;
    *) echo '{"skipped":"no"}' ;;
  esac
done
"""


def query(database, sql):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql).fetchall()


def assert_whole(database):
    if database.exists():
        assert query(database, "PRAGMA integrity_check") == [("ok",)]
        assert query(database, "PRAGMA foreign_key_check") == []


def results_in(database):
    return query(database, "SELECT cell, metric, status FROM measurements ORDER BY 1, 2")


@pytest.fixture
def after_kills(assay, build_dir, tmp_path):
    """Gives an undisturbed command's result and database. Then, for each kill, those of a killed one resumed."""
    variables = {"ASSAY_CACHE": str(tmp_path / "cache")}

    def attempts(*arguments, resume=()):
        def finish(database, *flags):
            return assay(*arguments, *flags, "--db", database, "--json", check=False, cwd=tmp_path, env=variables)

        yield finish(tmp_path / "undisturbed.db"), tmp_path / "undisturbed.db"
        start = time.monotonic()
        finish(tmp_path / "timed.db")
        seconds, moments, kills = time.monotonic() - start, random.Random(0), 0
        while kills < KILLS:
            database = tmp_path / f"{moments.random()}.db"
            if moments.random() < 0.5:
                shutil.rmtree(tmp_path / "cache", ignore_errors=True)
            command = [build_dir / "assay", *arguments, "--db", database]
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            with subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, **quiet) as process:
                time.sleep(moments.uniform(0, seconds))
                process.kill()
            if process.returncode >= 0:
                seconds *= 0.9
                continue
            kills += 1
            resumed = finish(database, *resume)
            assert_whole(database)
            yield resumed, database

    return attempts


@pytest.fixture
def project(tmp_path):
    """Eight commits, of which the sixth is slower. Gives the flags that measure it, and the commits."""
    git = ["git", "-C", tmp_path / "project", "-c", "user.name=Ada", "-c", "user.email=ada@localhost"]
    (tmp_path / "project").mkdir()
    (tmp_path / "project/worker.sh").write_text(WORKER)
    subprocess.run([*git, "init", "-q"], check=True)
    for number in range(8):
        (tmp_path / "project/source").write_text(f"ms={10 if number < 5 else 20} # {number}\n")
        subprocess.run([*git, "add", "-A"], check=True)
        subprocess.run([*git, "commit", "-qm", f"Change {number}"], check=True)
    flags = ("--repo", "project", "--build", "cp source state", "--worker", "sh worker.sh")
    return flags, subprocess.check_output([*git, "rev-list", "--reverse", "HEAD"], text=True).split()


def test_a_killed_run_resumes_with_each_result_once(after_kills):
    (_, expected), *attempts = after_kills(*SMOKE, resume=["--resume"])
    assert len(results_in(expected)) > 20
    for result, database in attempts:
        assert result.returncode == 0, result.stderr
        assert results_in(database) == results_in(expected)


def test_a_killed_gate_gives_its_verdict_when_run_again(after_kills, project):
    flags, commits = project
    for result, _ in after_kills("gate", *flags, "--base", commits[4], "--head", commits[5]):
        assert result.returncode == 1, result.stderr
        worse = [each["metric"] for each in json.loads(result.stdout)["findings"] if each["verdict"] == "worse"]
        assert worse == ["ms"]


def test_a_killed_bisection_goes_on_to_the_culprit(after_kills, project):
    flags, commits = project
    for result, _ in after_kills("bisect", *flags, "--good", commits[0], "--bad", commits[-1]):
        assert result.returncode == 0, result.stderr
        assert json.loads(result.stdout)["culprit"] == commits[5]


def test_a_killed_merge_loses_and_doubles_nothing(assay, after_kills, tmp_path):
    rows = "".join(f"{1_800_000_000 + night},c{night},cell{n},{n}\n" for night in range(40) for n in range(50))
    (tmp_path / "lab.csv").write_text("time,commit,cell,value\n" + rows)
    assay("import", "lab.csv", "--db", "lab.db", cwd=tmp_path)
    for result, database in after_kills("merge", "lab.db"):
        assert result.returncode == 0, result.stderr
        assert results_in(database) == results_in(tmp_path / "lab.db")


@pytest.fixture
def disk(tmp_path):
    """A small disk, seen through a process that has it mounted. `resize` takes a size as mount does."""
    (tmp_path / "disk").mkdir()
    script = (
        "mount -t tmpfs none disk && echo ready && while read -r size; do mount -o remount,size=$size disk; echo; done"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script], cwd=tmp_path, **pipes) as holder:
        if holder.stdout.readline() != "ready\n":
            pytest.skip("mounting a disk takes root")

        class Disk:
            path = tmp_path / "disk"
            inside = type(tmp_path)(f"/proc/{holder.pid}/root{path}")
            enter = ["nsenter", f"--target={holder.pid}", "--mount", f"--wd={inside}"]

            def resize(self, size):
                print(size, file=holder.stdin, flush=True)
                holder.stdout.readline()

        yield Disk()


@pytest.fixture
def on_disk(build_dir, disk, tmp_path):
    def run(*arguments, status, **variables):
        environment = os.environ | {"ASSAY_CACHE": str(tmp_path / "cache")} | variables
        command = [*disk.enter, build_dir / "assay", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
        assert result.returncode == status, result.stderr
        assert status == 0 or "No space left on device" in result.stderr or "disk is full" in result.stderr
        return result

    return run


@pytest.mark.parametrize("flags", [["-n", "model.assay"], ["-X", "-n", "model.pte"]])
def test_a_full_disk_keeps_the_old_export_and_leaves_nothing(disk, on_disk, flags):
    on_disk("export", "-c", "bundled", "-qmode", "8da4w", *flags, status=0)
    before = {path.name: path.read_bytes() for path in disk.inside.iterdir()}
    disk.resize("4m")
    on_disk("export", "-c", "bundled", *flags, status=3)
    assert {path.name: path.read_bytes() for path in disk.inside.iterdir()} == before


def test_a_download_that_filled_the_disk_goes_on(disk, on_disk, repo_root, tmp_path):
    shutil.copytree(repo_root / "bundled/model", tmp_path / "hub/owner/model/resolve/main")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "hub"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "no_proxy": "127.0.0.1", "HF_TOKEN": ""}
    locate = partial(on_disk, "locate", "owner/model", ASSAY_CACHE=str(disk.path), **hub)
    disk.resize("1m")
    locate(status=3)
    disk.resize("8m")
    locate(status=0)
    server.shutdown()
    weights = (disk.inside / "models/owner--model/model.safetensors").read_bytes()
    assert weights == (repo_root / "bundled/model/model.safetensors").read_bytes()


def test_a_run_that_filled_the_disk_resumes(disk, on_disk, tmp_path):
    run = ("run", "smoke", "--filter", "xnnpack|native")
    on_disk(*run, "--db", tmp_path / "expected.db", status=0)
    disk.resize((tmp_path / "expected.db").stat().st_size)
    on_disk(*run, status=3)
    disk.resize("64m")
    assert "(resumed)" in on_disk(*run, "--resume", status=0).stderr
    shutil.copytree(disk.inside, tmp_path / "copy")
    assert_whole(tmp_path / "copy/assay.db")
    assert results_in(tmp_path / "copy/assay.db") == results_in(tmp_path / "expected.db")
