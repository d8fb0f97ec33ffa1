"""scripts/setup.sh on a pretend machine, whose PATH holds only stand-ins for apt and a few basic tools."""

import shutil
import subprocess

import pytest

STAND_INS = {
    "dpkg-query": 'case " $MISSING " in *" $3 "*) exit 1 ;; *) echo installed ;; esac',
    "apt-cache": 'echo "  Candidate: $XNNPACK_VERSION"',
    "apt-get": '[ "$1" = indextargets ] && echo Packages || echo "$*" >>"$HOME/apt.log"',
    "sudo": 'exec "$@"',
}
DEBIAN_12 = "0.0~git20220216.ae108ef-1"
DEBIAN_13 = "0.0~git20241108.4ea82e5-2"


class Machine:
    def __init__(self, folder, repo_root):
        self.home = folder
        self.bin = folder / "bin"
        self.bin.mkdir()
        for tool in ("awk", "bash", "dirname", "dpkg", "env", "fold", "mkdir"):
            (self.bin / tool).symlink_to(shutil.which(tool))
        for name, body in STAND_INS.items():
            self.provide(name, body)
        self.provide("build_xnnpack.sh", ': >"$1/complete"')
        shutil.copy(repo_root / "scripts/setup.sh", self.bin)

    def provide(self, name, body):
        (self.bin / name).write_text(f"#!/bin/sh\n{body}\n")
        (self.bin / name).chmod(0o755)

    def set_up(self, missing="", xnnpack=DEBIAN_12):
        environment = {"PATH": self.bin, "HOME": self.home, "MISSING": missing, "XNNPACK_VERSION": xnnpack}
        return subprocess.run([self.bin / "setup.sh"], env=environment, capture_output=True, text=True)

    def installed(self):
        log = self.home / "apt.log"
        lines = log.read_text().splitlines() if log.exists() else []
        return [word for line in lines for word in line.partition(" install ")[2].split() if word[0] != "-"]

    def built_xnnpack(self):
        return (self.home / ".cache/assay/xnnpack/complete").exists()


@pytest.fixture
def machine(tmp_path, repo_root):
    return Machine(tmp_path, repo_root)


def test_a_ready_machine_is_left_alone(machine):
    machine.set_up()
    again = machine.set_up()
    assert (again.returncode, again.stdout, again.stderr) == (0, "", "")
    assert not (machine.home / "apt.log").exists()


def test_only_missing_packages_are_installed(machine):
    assert machine.set_up(missing="cmake libzip-dev").returncode == 0
    assert machine.installed() == ["cmake", "libzip-dev"]


def test_any_flavour_of_libcurl_will_do(machine):
    machine.set_up(missing="libcurl4-openssl-dev")
    assert machine.installed() == []
    machine.set_up(missing="libcurl4-openssl-dev libcurl4-*-dev")
    assert machine.installed() == ["libcurl4-openssl-dev"]


@pytest.mark.parametrize(("version", "packaged"), [(DEBIAN_12, False), ("(none)", False), (DEBIAN_13, True)])
def test_xnnpack_is_built_unless_the_package_is_new_enough(machine, version, packaged):
    assert machine.set_up(missing="libxnnpack-dev", xnnpack=version).returncode == 0
    assert machine.installed() == (["libxnnpack-dev"] if packaged else [])
    assert machine.built_xnnpack() != packaged


def test_it_goes_on_without_xnnpack(machine):
    machine.provide("build_xnnpack.sh", "exit 1")
    result = machine.set_up()
    assert result.returncode == 0
    assert "xnnpack cells will be skipped" in result.stderr


def test_a_failed_installation_stops_it(machine):
    machine.provide("apt-get", "exit 100")
    assert machine.set_up(missing="cmake").returncode != 0


def test_without_apt_it_lists_the_needs_and_goes_on_if_cmake_is_there(machine):
    (machine.bin / "apt-get").unlink()
    result = machine.set_up()
    assert result.returncode == 1
    assert "libsentencepiece-dev" in result.stderr
    machine.provide("cmake", "")
    assert machine.set_up().returncode == 0
