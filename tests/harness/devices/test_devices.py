"""Devices behind a real sshd and a real adbd, and the aarch64 worker under qemu. No phone is involved."""

import json
import shutil
import signal
import sys

import pytest
from outcomes import ALL_OK, JOURNALED, accuracy, assert_same_accuracy, make_repository, query, statuses
from rig import HERE, Board, Phone, finish, pull_plug, send, wait_for

ONE_CELL = ("run", "smoke", "--filter", "native/8da4w/g32/kv/fp32$")


@pytest.fixture
def board(rig):
    made = Board(rig, f"board{rig.free_port()}")
    yield made
    if made.machine.poll() is None:
        pull_plug(made.machine)


@pytest.fixture
def phone(rig):
    """It has the libraries that this machine's worker needs."""
    made = Phone(rig, f"phone{rig.free_port()}")
    made.add_libraries_of(rig.build_dir / "assay-worker")
    yield made
    if made.machine.poll() is None:
        pull_plug(made.machine)


@pytest.fixture(params=["board", "phone"])
def device(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def arm_worker(build_dir, give_up):
    if not (build_dir / "assay-worker.linux-aarch64").exists():
        give_up("run scripts/build_device_worker.sh")


@pytest.fixture(scope="module")
def local_accuracy(rig):
    rig.assay("run", "smoke", "--db", "local.db", env={"ASSAY_DEVICE": "host"})
    return accuracy(rig.folder / "local.db", "host")


def start_and_hold(rig, device, *arguments):
    """Starts `assay`, and returns once the cell `held` is being measured."""
    (device.folder / "hold").touch()
    running = rig.start_assay(*arguments)
    wait_for(lambda: (device.folder / "held").exists() or running.poll() is not None)
    return running


def test_smoke_is_as_accurate_over_ssh_and_adb_as_here(rig, board, phone, database, local_accuracy):
    rig.assay("run", "smoke", "--device", board.address, "--device", phone.address, "--db", database)
    for address in (board.address, phone.address):
        assert accuracy(database, address).keys() == local_accuracy.keys()
        assert_same_accuracy(accuracy(database, address), local_accuracy)

    compared = json.loads(rig.assay("compare", board.address, phone.address, "--db", database, "--json").stdout)
    assert compared["accuracy_differs"] == []
    assert all(row["low"] is not None for row in compared["differences"] if row["metric"] == "decode_tok_s")
    ((least_peak,),) = query(database, "SELECT min(value) FROM measurements WHERE metric = 'run_peak_bytes'")
    assert least_peak > 2 << 20

    pick = ("pick", "--device", phone.address, "--max-kl", "0.001", "--best", "file_bytes", "--db", database, "--json")
    (picked,) = json.loads(rig.assay(*pick).stdout)
    assert 0 < picked["within_limits"] < picked["candidates"]
    rig.run("sh", "-c", f"{rig.build_dir}/{picked['export']} --output_name picked.assay")


def test_smoke_is_as_accurate_under_qemu_and_its_timings_count_for_nothing(rig, arm_worker, database, local_accuracy):
    shown = rig.assay(
        "run",
        "smoke",
        "--filter",
        "(native|xnnpack)/(8da4w|int8/row)(/g32)?/kv/fp32$",
        "--device",
        "qemu://cortex-a76",
        "--db",
        database,
    )
    assert "ok, emulated" in shown.stdout
    assert_same_accuracy(accuracy(database, "qemu://cortex-a76"), local_accuracy)
    assert query(database, "SELECT DISTINCT status, emulator FROM measurements") == [("ok", "qemu-aarch64")]
    assert "emulator" in rig.assay("pick", "--db", database, status=2).stderr


def test_a_phone_gets_the_static_worker_and_needs_nothing_installed(rig, arm_worker, database, local_accuracy):
    phone = Phone(rig, "bare")
    rig.write("bare/bin/getprop", "#!/bin/sh\ncase $1 in *release) echo 15 ;; *fingerprint) echo b1 ;; esac").chmod(
        0o755
    )
    qemu = shutil.which("qemu-aarch64")
    shutil.copy(qemu, phone.root / "bin")
    phone.add_libraries_of(qemu)
    rig.assay(*ONE_CELL, "--device", f"{phone.address}?name=arm&launcher=qemu-aarch64", "--db", database)
    assert_same_accuracy(accuracy(database, "arm"), local_accuracy)
    assert query(database, "SELECT os FROM conditions")[0][0].startswith("Android 15 b1, Linux")
    pushed = {path.name for path in phone.folder.glob("assay/assay-objects/*/*")}
    assert pushed == {"assay-worker.linux-aarch64", "program"}


def test_the_python_worker_is_pushed_and_started_with_the_devices_own_python(rig, board, database):
    """The stand-in for Python answers by saying what it was given."""
    answer = (
        r"""read -r hello; echo '{"protocol": 1}'; read -r open; echo "{\"skipped\": \"$3: $(ls "$2"/__*.py)\"}" """
    )
    python = rig.write("its python", f"#!/bin/sh\n{answer}")
    python.chmod(0o755)
    rig.write("finished.pte", "program")
    rig.assay(
        "run",
        "smoke",
        "--filter",
        "executorch$",
        "--model",
        "finished.pte",
        "--device",
        f"{board.address}?python={python}",
        "--db",
        database,
    )
    ((message,),) = query(database, "SELECT DISTINCT message FROM results")
    assert message.startswith(f"executorch: {board.store}/") and message.endswith("/peer_worker/__main__.py")


def test_probe(rig, device):
    (found,) = json.loads(rig.assay("devices", "--device", f"{device.address}?cores=0", "--json").stdout)
    (here,) = json.loads(rig.assay("devices", "--json").stdout)
    for key in ("architecture", "processor", "features", "cores", "memory_bytes"):
        assert found[key] == here[key] and found[key]
    assert found["pinned_cores"] == [0]


def test_an_unknown_host_key_is_refused(rig, database):
    stranger = Board(rig, "stranger", trusted=False)
    refused = rig.assay(*JOURNALED, "--device", stranger.address, "--db", database, status=3)
    assert "Host key verification failed" in refused.stderr
    assert not stranger.store.exists()


def test_text_reaches_the_device_as_text(rig, device, database):
    folder = "my 'folder' \"$PATH\" `id`"
    root = "/data/local/tmp" if isinstance(device, Phone) else device.folder
    rig.assay(
        "run",
        "commands.cpp",
        "--filter",
        "text",
        "--device",
        f"{device.address}?folder={root}/{folder}",
        "--db",
        database,
    )
    assert (device.folder / "text").read_text() == r"""it's a "$HOME" `id` \n; *|file"""
    assert (device.folder / folder / "assay-objects").is_dir()


def test_limits_hold_on_the_device(rig, device, database):
    rig.assay("run", "commands.cpp", "--filter", "limit", "--device", device.address, "--db", database, status=1)
    assert statuses(database) == [
        ("limit-crash", "crashed"),
        ("limit-memory", "out_of_memory"),
        ("limit-time", "timed_out"),
    ]
    wait_for(lambda: not rig.is_running("987"))


def test_nothing_is_sent_twice_and_the_folder_keeps_its_limit(rig, board, database):
    def objects():
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in board.objects()}

    rig.assay(*ONE_CELL, "--device", board.address, "--db", database)
    first = objects()
    rig.assay(*ONE_CELL, "--device", board.address, "--db", database)
    assert objects() == first and len(first) == 2

    limit = sum(path.stat().st_size for path in first) + (1 << 20)
    limited = ("--device", f"{board.address}?limit={limit}", "--db", database)
    rig.assay("run", "smoke", "--filter", "native/int8/.*kv/", *limited)
    assert len(objects().keys() & first.keys()) == 1
    assert sum(path.stat().st_size for path in objects()) <= limit
    assert "raise its `limit`" in rig.assay("run", "smoke", "--filter", "native/none/kv/", *limited, status=3).stderr


def test_two_runs_never_share_a_device(rig, device, database):
    alone = ("run", "commands.cpp", "--filter", "alone", "--device", device.address, "--db", database)
    for running in [rig.start_assay(*alone, env={"ASSAY_LOCK": f"{rig.folder}/host{n}"}) for n in range(3)]:
        finish(running)
    assert [status for _, status in statuses(database)] == ["ok"] * 12


def test_a_worker_ends_with_its_harness(rig, device, database):
    running = start_and_hold(rig, device, *JOURNALED, "--device", device.address, "--db", database)
    send(running, signal.SIGKILL)
    wait_for(lambda: not rig.is_running("BOARD/hold"))
    wait_for(lambda: not list(device.folder.glob("*.control.*")))


def test_a_link_cut_during_a_push_leaves_nothing_torn(rig, board, database):
    switch = rig.write("cutting", "")
    board.configure("flaky", f"ProxyCommand {sys.executable} {HERE}/cutting_proxy.py {board.port} {switch}")
    command = (*ONE_CELL, "--device", "ssh://flaky", "--db", database)
    assert "trying again" in rig.assay(*command, status=3).stderr
    assert board.objects() == [] and statuses(database) == []

    switch.unlink()
    rig.assay(*command, "--resume")
    assert [status for _, status in statuses(database)] == ["ok"]
    assert len(query(database, "SELECT * FROM runs")) == 1


def test_a_link_that_goes_silent_ends_the_worker_and_the_cell_is_measured_again(rig, board, database):
    running = start_and_hold(rig, board, *JOURNALED, "--device", f"{board.address}?timeout=8", "--db", database)
    rig.run("ip", "link", "set", "lo", "down")
    try:
        wait_for(lambda: not rig.is_running("BOARD/hold"))
    finally:
        (board.folder / "hold").unlink()
        rig.run("ip", "link", "set", "lo", "up")
    assert "trying again" in finish(running).stderr
    assert statuses(database) == ALL_OK


def test_a_reboot_during_a_measurement_is_waited_out(rig, device, database):
    running = start_and_hold(rig, device, *JOURNALED, "--device", device.address, "--db", database)
    pull_plug(device.machine)
    (device.folder / "hold").unlink()
    device.boot()
    assert "trying again" in finish(running).stderr
    assert statuses(database) == ALL_OK
    assert (device.folder / "journal").read_text().split() == list("12345")


def test_a_lost_device_stops_no_other_and_resume_finishes(rig, board, phone, database):
    command = (*JOURNALED, "--device", f"{board.address}?patience=1", "--device", phone.address, "--db", database)
    running = start_and_hold(rig, board, *command)
    pull_plug(board.machine)
    assert "Cells not measured: 4" in finish(running, status=3).stderr
    assert len(statuses(database)) == 2 + 6

    (board.folder / "hold").unlink()
    board.boot()
    rig.assay(*command, "--resume")
    assert statuses(database) == sorted(2 * ALL_OK)
    for each in (board, phone):
        assert (each.folder / "journal").read_text().split() == list("12345")


def test_a_full_disk_blames_nothing_and_loses_nothing(rig, board, database):
    disk = rig.make_folder("disk")
    pull_plug(board.machine)
    rig.run("mount", "-t", "tmpfs", "-o", "size=64m", "none", disk)
    board.boot()
    command = (*ONE_CELL, "--device", f"{board.address}?folder={disk}/assay", "--db", database)
    rig.run("sh", "-c", f"head -c 63M /dev/zero >{disk}/theirs")
    assert "No space left on device" in rig.assay(*command, status=3).stderr
    assert statuses(database) == []

    rig.run("rm", disk / "theirs")
    rig.assay(*command, "--resume")
    assert [status for _, status in statuses(database)] == ["ok"]


def test_sensors_and_cores_are_recorded_and_a_hot_device_is_waited_for(rig, board, database):
    files = {
        "thermal/thermal_zone0/type": "cpu-0",
        "thermal/thermal_zone0/temp": "71000",
        "power_supply/b/type": "Battery",
        "power_supply/b/capacity": "64",
    }
    for name, text in files.items():
        rig.write(board.sensors / name, text + "\n")
    hot = f"{board.address}?cool_to=50&cores=0"
    running = rig.start_assay(*ONE_CELL, "--device", hot, "--db", database)
    assert "to cool" in running.stderr.readline()
    rig.write(board.sensors / "thermal/thermal_zone0/temp", "41500\n")
    finish(running)

    shown = json.loads(rig.assay("show", "latest", "8da4w", "--db", database, "--json").stdout)["diagnosis"]
    assert [(each["celsius"], each["battery_percent"]) for each in shown["climates"]] == [(41.5, 64)] * 3
    assert shown["cores"] == [0] and shown["resolved"]["threads"] == "1"


def test_bisect_runs_over_ssh_and_survives_losing_the_device(rig, board, database):
    states = [f"ms=10 size={1000 + n if n < 4 else 2000 + n}" for n in range(7)]
    project, commits = make_repository(rig, "bisected", states)
    ends = ("--good", commits[0], "--bad", commits[-1], "--metric", "code")
    command = ("bisect", *project, *ends, "--device", f"{board.address}?patience=1", "--db", database, "--json")
    (board.folder / "hold-1003").touch()
    running = start_and_hold(rig, board, *command)
    pull_plug(board.machine)
    finish(running, status=3)
    assert query(database, "SELECT outcome FROM probes WHERE commit_id = ?", commits[3]) == []

    (board.folder / "hold-1003").unlink()
    board.boot()
    assert json.loads(rig.assay(*command).stdout)["culprit"] == commits[4]
    assert query(database, "SELECT DISTINCT device FROM runs") == [(board.address,)]


def test_gate_and_nightly_judge_each_device_and_blame_no_commit_for_a_lost_one(rig, board, phone, database):
    project, (base, head) = make_repository(rig, "gated", ["ms=10 size=1000", "ms=20 size=1000"])
    both = (*project, "--device", board.address, "--device", f"{phone.address}?name=pixel", "--db", database, "--json")
    findings = json.loads(rig.assay("gate", "--base", base, "--head", head, *both, status=1).stdout)["findings"]
    worse = {(each["cell"], each["metric"]) for each in findings if each["verdict"] == "worse"}
    assert worse == {(f"{board.address}/sh worker.sh", "ms"), ("pixel/sh worker.sh", "ms")}

    rig.assay("nightly", "--head", base, *both)
    pull_plug(board.machine)
    assert (
        json.loads(rig.assay("gate", "--base", head, "--head", head, *both, status=3).stdout)["verdict"]
        == "inconclusive"
    )
    night = json.loads(rig.assay("nightly", "--head", head, *both, status=1).stdout)
    assert [(alert["device"], alert["culprit"]) for alert in night["alerts"]] == [("pixel", head)]
    assert any("cannot be reached" in line for line in night["unfinished"])
