"""Real daemons for the device and Slurm tests. scripts/install_device_tools.sh unpacks them.

They run in a Rig: network, mount, host-name and process namespaces of its own. So nothing outside can reach
them, and they all end with the rig, or with the process that made it. Making one takes root.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "assay/device-tools"
NOBODY = 65534
PASSWD = "root:x:0:0::{0}:/bin/sh\nnobody:x:65534:65534::{0}:/bin/bash\nsshd:x:65533:65534::/run/sshd:/bin/false\n"

# Slurm must find no control groups, and the shell that stays is there to reap orphans.
SET_UP = """
ip link set lo up; ip address add 127.0.0.2/8 dev lo; hostname rig
mount -t tmpfs none /run; mkdir /run/sshd; mount -t tmpfs none /sys/fs/cgroup
mount --bind passwd /etc/passwd; mount --bind hosts /etc/hosts
echo ready; cat; exit
"""


def unavailable():
    """Why no rig can be made here, or None."""
    if not (TOOLS / "complete").exists():
        return "run scripts/install_device_tools.sh"
    if subprocess.run(["unshare", "--net", "--mount", "--pid", "--fork", "true"], capture_output=True).returncode != 0:
        return "making namespaces takes root"
    return None


def wait_for(condition, seconds=240):
    """The limit is reached only when a test is failing."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return found


def child_of(process):
    return int(wait_for(Path(f"/proc/{process}/task/{process}/children").read_text).split()[0])


class Rig:
    def __init__(self, build_dir):
        self.build_dir = build_dir
        self.folder = Path(tempfile.mkdtemp(prefix="assay-rig-", dir="/tmp"))
        self.folder.chmod(0o755)
        self.tools = TOOLS / "host/usr"
        libraries = next((self.tools / "lib").glob("*-linux-gnu"))
        self.environment = {
            "PATH": f"{self.tools}/bin:{os.environ['PATH']}:/usr/sbin",
            "LD_LIBRARY_PATH": f"{libraries}:{libraries}/slurm-wlm",
            "HOME": str(self.folder),
            "ASSAY_CACHE": str(self.folder / "cache"),
            "ASSAY_LOCK": "/run/assay.lock",
            "ASSAY_SENSOR_ROOT": str(self.folder),
            "SLURM_CONF": str(self.folder / "slurm.conf"),
            "ADB_MDNS": "0",
        }
        self._started = []
        self._ports = iter(range(2200, 3000))
        self.write("passwd", PASSWD.format(self.folder))
        self.write("hosts", "127.0.0.1 localhost\n127.0.0.2 rig\n")
        namespaces = ["unshare", "--net", "--mount", "--uts", "--pid", "--kill-child", "--mount-proc"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._holder = subprocess.Popen(
            [*namespaces, "sh", "-ec", SET_UP], cwd=self.folder, env=self.environment, **pipes
        )
        assert self._holder.stdout.readline() == b"ready\n"
        self._init = child_of(self._holder.pid)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._holder.stdin.close()
        for process in [*self._started, self._holder]:
            process.send_signal(signal.SIGCONT)  # nsenter stops itself when its child is stopped, as by Ctrl-Z.
            process.wait()
        shutil.rmtree(self.folder)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def make_folder(self, name):
        """One that a device's user may write in."""
        path = self.folder / name
        path.mkdir(parents=True)
        os.chown(path, NOBODY, NOBODY)
        return path

    def free_port(self):
        return next(self._ports)

    def start(self, *words, cwd=None, env=None, **options):
        enter = ["nsenter", f"--target={self._init}", "--net", "--mount", "--uts", "--pid"]
        command = [*enter, "env", "-C", cwd or self.folder, *words]
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
        process = subprocess.Popen(list(map(str, command)), env=self.environment | (env or {}), text=True, **options)
        self._started.append(process)
        return process

    def run(self, *words, status=0, **options):
        return finish(self.start(*words, **options), status)

    def start_assay(self, *arguments, **options):
        return self.start(self.build_dir / "assay", *arguments, **options)

    def assay(self, *arguments, status=0, **options):
        return finish(self.start_assay(*arguments, **options), status)

    def boot(self, name, script, *words, **options):
        """Starts a machine: `script`, and then a daemon, with mounts and processes of their own."""
        with (self.folder / f"{name}.log").open("a") as log:
            machine = ["unshare", "--mount", "--pid", "--kill-child", "--mount-proc", "sh", "-ec"]
            return self.start(*machine, f'{script}\n"$@"; exit', "sh", *words, stdout=log, stderr=log, **options)

    def wait_for_port(self, port):
        listening = re.compile(f":{port:04X} 0+:0000 0A")
        tables = [Path(f"/proc/{self._init}/net/{name}") for name in ("tcp", "tcp6")]
        wait_for(lambda: any(table.exists() and listening.search(table.read_text()) for table in tables))

    def is_running(self, text):
        """Whether any process in the rig has this in its command line."""

        def command_of(process):
            try:
                return (process / "cmdline").read_bytes()
            except OSError:
                return b""

        return any(text.encode() in command_of(each) for each in Path(f"/proc/{self._init}/root/proc").glob("[0-9]*"))


def finish(process, status=0):
    """Waits for a process of the rig, and checks its status unless that is None."""
    output, log = process.communicate(timeout=1500)
    assert status in (None, process.returncode), f"{process.args} exited with {process.returncode}:\n{output}\n{log}"
    return subprocess.CompletedProcess(process.args, process.returncode, output, log)


def send(process, number):
    """Signals what Rig.start() started, since nsenter passes nothing on."""
    os.kill(child_of(process.pid), number)


def pull_plug(machine):
    """Kills every process of a machine at once."""
    os.kill(child_of(child_of(machine.pid)), signal.SIGKILL)
    machine.wait()


class Board:
    """A machine behind sshd. Its workers find `folder` in $BOARD, and `sensors` is its /sys/class."""

    def __init__(self, rig, name, trusted=True):
        self.rig, self.name, self.address, self.port = rig, name, f"ssh://{name}", rig.free_port()
        self.folder = rig.make_folder(name)
        self.sensors = rig.make_folder(f"{name}/sensors")
        self.store = self.folder / "assay/device"
        key = rig.folder / "key"
        if not key.exists():
            rig.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
        settings = f"""
            ListenAddress 127.0.0.1:{self.port}
            HostKey {key}
            AuthorizedKeysFile {key}.pub
            StrictModes no
            PidFile none
            SetEnv BOARD={self.folder} XDG_CACHE_HOME={self.folder} ASSAY_LOCK={self.folder}/lock
        """
        rig.write(f"{name}.conf", settings)
        self.configure(name)
        if trusted:
            self._append("known_hosts", f"[127.0.0.1]:{self.port} {key.with_suffix('.pub').read_text()}")
        self.boot()

    def _append(self, name, text):
        path = self.rig.folder / ".ssh" / name
        self.rig.write(path, (path.read_text() if path.exists() else "") + text).chmod(0o600)

    def configure(self, alias, *options):
        """Adds a host to the user's OpenSSH configuration."""
        usual = ["HostName 127.0.0.1", f"Port {self.port}", "User nobody", f"IdentityFile {self.rig.folder}/key"]
        self._append("config", "\n".join([f"Host {alias}", *usual, *options, ""]))

    def boot(self):
        sshd = [self.rig.tools / "sbin/sshd", "-D", "-e", "-f", self.rig.folder / f"{self.name}.conf"]
        self.machine = self.rig.boot(self.name, f"mount --bind {self.sensors} /sys/class", *sshd)
        self.rig.wait_for_port(self.port)

    def objects(self):
        return sorted(path for path in (self.store / "assay-objects").glob("*/*"))


class Phone:
    """A machine behind adbd, with nothing but Android's shell and tools. Its workers find `folder` in $BOARD."""

    def __init__(self, rig, name):
        self.rig, self.name, self.port = rig, name, rig.free_port()
        self.address = f"adb://127.0.0.1:{self.port}"
        self.root = rig.folder / name
        shutil.copytree(TOOLS / "phone", self.root, symlinks=True)
        for merged in ("bin", "lib", "lib64"):
            (self.root / merged).symlink_to(f"usr/{merged}")
        (self.root / "bin/sh").symlink_to("mksh")
        for tool in rig.run("chroot", self.root, "toybox").stdout.split():
            if not (self.root / "bin" / tool).exists():
                (self.root / "bin" / tool).symlink_to("toybox")
        for path in ("dev/null", "dev/urandom", "proc/empty"):
            rig.write(f"{name}/{path}", "")
        rig.write(f"{name}/etc/passwd", "nobody:x:65534:65534::/:/bin/sh\n")
        self.folder = rig.make_folder(f"{name}/data/local/tmp")
        if not rig.is_running("nodaemon"):
            rig.boot("adb", "", "adb", "nodaemon", "server")
            rig.wait_for_port(5037)
        self.boot()

    def add_libraries_of(self, program):
        for library in re.findall(r"=> (/\S+)", self.rig.run("ldd", program).stdout):
            if not (self.root / library[1:]).exists():
                shutil.copy(library, self.root / library[1:])

    def boot(self):
        mounts = "mount -t proc none proc; mount --bind /dev/null dev/null; mount --bind /dev/urandom dev/urandom"
        self.machine = self.rig.boot(
            self.name, mounts, sys.executable, HERE / "confine_adbd.py", self.port, cwd=self.root
        )
        self.rig.wait_for_port(self.port)
        self._check_confinement()

    def _check_confinement(self):
        """adbd logs that it listens on vsock before it has tried, so this looks at the sockets that it has."""
        adbd = Path(f"/proc/{child_of(child_of(child_of(self.machine.pid)))}")
        status = (adbd / "status").read_text()
        sockets = [each for each in (adbd / "fd").iterdir() if each.is_socket()]
        protocols = {os.getxattr(each, "system.sockprotoname") for each in sockets}
        assert f"Uid:\t{NOBODY}\t{NOBODY}" in status and "Seccomp:\t2" in status
        assert protocols and not any(b"VSOCK" in protocol for protocol in protocols)


class Cluster:
    """munged, slurmctld and the nodes n1 and n2."""

    def __init__(self, rig, licences=()):
        self.rig = rig
        state = rig.folder / "slurm"
        for name in ("controller", "n1", "n2"):
            (state / name).mkdir(parents=True)
        settings = f"""
            ClusterName=rig
            SlurmctldHost=rig(127.0.0.1)
            SlurmUser=root
            PluginDir={next(rig.tools.glob("lib/*/slurm-wlm"))}
            AuthInfo=socket={state}/munge,cred_expire=10
            StateSaveLocation={state}/controller
            SlurmdSpoolDir={state}/%n
            SlurmctldPidFile={state}/controller.pid
            SlurmdPidFile={state}/%n.pid
            MailProg=/bin/true
            ProctrackType=proctrack/linuxproc
            TaskPlugin=task/none
            SelectType=select/cons_tres
            SelectTypeParameters=CR_CPU_Memory
            SlurmdParameters=config_overrides
            SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=100000
            SlurmdTimeout=10
            ReturnToService=2
            Licenses={",".join(f"{name}:1" for name in ("spare", *licences))}
            NodeName=n1 NodeHostname=rig NodeAddr=127.0.0.1 Port=7001 CPUs=2 RealMemory=8000
            NodeName=n2 NodeHostname=rig NodeAddr=127.0.0.1 Port=7002 CPUs=2 RealMemory=8000
            PartitionName=all Nodes=n1,n2 Default=YES
        """
        rig.write("slurm.conf", "\n".join(line.strip() for line in settings.splitlines()))
        rig.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n")  # This one does nothing unless it is asked to.
        (state / "key").write_bytes(os.urandom(128))
        (state / "key").chmod(0o600)
        files = {"socket": "munge", "key-file": "key", "pid-file": "munge.pid", "seed-file": "seed"}
        rig.boot("munged", "", rig.tools / "sbin/munged", "-Ff", *(f"--{k}={state / v}" for k, v in files.items()))
        wait_for((state / "munge").exists)
        rig.boot("slurmctld", "", rig.tools / "sbin/slurmctld-wlm", "-D")
        rig.wait_for_port(6817)
        self.nodes = {}
        for name in ("n1", "n2"):
            self.boot(name)

    def boot(self, node):
        sbin = self.rig.tools / "sbin"
        slurmd = [sbin / "slurmd-wlm", "-D", "-N", node, "-d", sbin / "slurmstepd-wlm"]
        self.nodes[node] = self.rig.boot(node, "mount -t tmpfs none /run", *slurmd)
        wait_for(
            lambda: self.rig.run("sinfo", "-hN", f"--nodes={node}", "-o%T").stdout.strip() in ("idle", "allocated")
        )

    def jobs(self, fields="%i", states="all"):
        """A line for each job that the controller remembers."""
        return self.rig.run("squeue", "-h", f"--states={states}", f"--format={fields}").stdout.splitlines()
