"""The README's commands run as printed, in a clone whose main is a worse commit after the tag v0.1."""

import re
import shlex
import shutil
import subprocess

import pytest

# .ci/run has run the first two already, and the tests of devices and of ExecuTorch have what the others need.
RUN_ELSEWHERE = ("scripts/run.sh", "scripts/test.sh", "ssh://", "llama_main")
# What keeps a matrix short here.
ONE_CELL = {"smoke": "native/8da4w/g32/kv/fp", "nightly": "bundled/native/16a8w"}
PLANTED = "runtime/program/program.cpp"


@pytest.fixture(scope="module")
def readme(repo_root):
    return (repo_root / "README.md").read_text()


@pytest.fixture(scope="module")
def clone(repo_root, build_dir, tmp_path_factory):
    """Its last commit pads each program, and the working tree is as at v0.1 again."""
    folder = tmp_path_factory.mktemp("readme")
    listed = subprocess.check_output(["git", "ls-files", "-z", "-co", "--exclude-standard"], cwd=repo_root, text=True)
    for name in filter(None, listed.split("\0")):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(repo_root / name, folder / name)
    git = "git -c user.name=Ada -c user.email=ada@localhost"
    start = (
        f"git init -qb main && echo /build >>.git/info/exclude && git add -A && {git} commit -qm Start && git tag v0.1"
    )
    subprocess.run(start, shell=True, cwd=folder, check=True)
    source = (folder / PLANTED).read_text()
    padded = source.replace("round_up(sizeof(Header) + ", "round_up((1 << 20) + sizeof(Header) + ")
    assert padded != source
    (folder / PLANTED).write_text(padded)
    subprocess.run(f"{git} commit -qam Pad", shell=True, cwd=folder, check=True)
    (folder / PLANTED).write_text(source)
    (folder / "build").symlink_to(build_dir)
    return folder


def test_its_commands(readme, clone, tmp_path, monkeypatch):
    monkeypatch.setenv("ASSAY_CACHE", str(tmp_path))
    lines = [line for block in re.findall(r"```sh\n(.*?)```", readme, re.DOTALL) for line in block.splitlines()]
    lines = [line.partition(" # ")[0] for line in lines if not any(word in line for word in RUN_ELSEWHERE)]
    assert len(lines) >= 8
    outputs = {}
    for line in lines:
        matrix = next((word for word in line.split()[2:3] if word in ONE_CELL), None)
        command = line + (f" --filter {shlex.quote(ONE_CELL[matrix])}" if matrix else "")
        command += " --metric size" if " gate " in line else " --windows 2" if " eval " in line else ""
        result = subprocess.run(command, shell=True, cwd=clone, capture_output=True, text=True)
        assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
        outputs[line.split()[1]] = result.stdout
    assert "PyTorchObserver" in outputs["generate"] and "file_bytes" in outputs["gate"]
    assert re.search(r"first bad commit is\n +\w+ Pad", outputs["bisect"])
    assert "assay export" in outputs["pick"]
    assert (clone / "smol.pte").exists() and (clone / "report.html").exists()


def test_its_matrix(readme, assay, tmp_path):
    [matrix] = re.findall(r"```cpp\n(.*?)```", readme, re.DOTALL)
    (tmp_path / "mine.cpp").write_text(matrix)
    assert "ok" in assay("run", "mine.cpp", "--filter", "xnnpack/8da4w/g32/kv8", cwd=tmp_path).stdout
