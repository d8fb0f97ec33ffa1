"""What surrounds every command: help, completion, the terminal and the cache."""

import json
import os
import pty
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest


def shape(layers):
    return f"random:vocabulary=512,width=256,ffn_width=512,layers={layers}"


@pytest.fixture
def cache(assay, tmp_path):
    def run(*arguments, limit="", **options):
        return assay(*arguments, env={"ASSAY_CACHE": str(tmp_path / "cache"), "ASSAY_CACHE_LIMIT": limit}, **options)

    return run


def test_every_command_has_an_example_of_flags_that_it_takes(assay):
    commands = re.findall(r"^  (\w+) ", assay("--help").stdout, re.MULTILINE)
    assert {"run", "gate", "export", "cache", "completion"} <= set(commands)
    for command in set(commands) - {"job"}:
        usage, _, example = assay(command, "--help").stdout.partition("Example:")
        assert f"assay {command}" in example
        assert all(word in usage for word in shlex.split(example) if word.startswith("-")), command


@pytest.mark.parametrize(
    ("typed", "meant"),
    [(["rnu"], "run"), (["run", "smok"], "smoke"), (["run", "smoke", "--fliter", "x"], "--filter")],
)
def test_a_slip_suggests_the_nearest(assay, typed, meant):
    result = assay(*typed, check=False)
    assert result.returncode == 2 and f"did you mean {meant}?" in result.stderr


def ask_bash(script, typed):
    ask = f"COMP_WORDS=(assay {typed}); COMP_CWORD={len(typed.split())}; _assay; echo ${{COMPREPLY[*]}}"
    return subprocess.check_output(["bash", "-c", script + ask], text=True).split()


def ask_fish(script, typed):
    offered = subprocess.check_output(["fish", "--no-config", "-c", f"{script}complete -C 'assay {typed}'"], text=True)
    return [word for word in offered.split() if not word.endswith("=")]


def ask_zsh(script, typed):
    """Presses Tab at a terminal, where `assay` prints its last word."""
    drive = f"""zmodload zsh/zpty; zpty shell zsh -f
        zpty -w shell 'eval "$SCRIPT"; assay() {{ print "<""<${{@[-1]}}>"">" }}; print "rea""dy"'
        zpty -r shell shown '*ready*'
        zpty -w shell $'assay {typed}\\t'; zpty -r shell shown '*>>*'; print -r $shown"""
    shown = subprocess.check_output(["zsh", "-fc", drive], env=os.environ | {"SCRIPT": script}, text=True, timeout=120)
    return re.findall("<<(.*)>>", shown)


@pytest.mark.parametrize(("shell", "ask"), [("bash", ask_bash), ("fish", ask_fish), ("zsh", ask_zsh)])
@pytest.mark.parametrize(
    ("typed", "offered"),
    [("ga", "gate"), ("run sm", "smoke"), ("export -qm", "-qmode"), ("run smoke --res", "--resume")],
)
def test_each_shell_completes(assay, shell, ask, typed, offered):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    assert ask(assay("completion", shell).stdout, typed) == [offered]


@pytest.mark.parametrize(("variables", "escapes"), [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)])
def test_a_terminal_can_refuse_escape_sequences(build_dir, tmp_path, variables, escapes):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "", "ASSAY_CACHE": str(tmp_path)} | variables
    command = [build_dir / "assay", "run", "smoke", "--filter", "native/int8"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, cwd=tmp_path, env=environment, check=True)
    shown = os.read(ours, 1 << 16)
    assert b"native/int8" in shown and (b"\x1b" in shown) == escapes


def test_a_log_of_both_streams_has_them_in_order(build_dir, tmp_path):
    command = [build_dir / "assay", "run", "smoke", "--filter", "native/int8"]
    environment = os.environ | {"ASSAY_CACHE": str(tmp_path)}
    log = subprocess.check_output(command, stderr=subprocess.STDOUT, cwd=tmp_path, env=environment, text=True)
    assert "perplexity" in log and log.splitlines()[-1].startswith("Took ")


def test_output_that_cannot_be_written_is_a_failure(build_dir):
    with Path("/dev/full").open("w") as full:
        listed = subprocess.run([build_dir / "assay", "list"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert listed.returncode == 3 and "cannot write" in listed.stderr


def test_the_model_that_was_used_longest_ago_makes_room(cache):
    first, second = (cache("locate", shape(layers)).stdout.strip() for layers in (1, 2))
    cache("locate", shape(1))
    third = cache("locate", shape(3), limit="7MiB").stdout.strip()
    assert [Path(folder).is_dir() for folder in (first, second, third)] == [True, False, True]
    listed = json.loads(cache("cache", "--json", limit="7MiB").stdout)
    assert len(listed["entries"]) == 2 and 5 << 20 < listed["bytes"] <= listed["limit_bytes"]


def test_a_model_larger_than_the_limit_can_still_be_used(cache, tmp_path):
    cache("export", "-c", shape(1), "-n", tmp_path / "program", limit="1kB")
    assert "ASSAY_CACHE_LIMIT: 'lots'" in cache("cache", limit="lots", check=False).stderr


def test_trimming_spares_history_tools_and_what_is_in_use(cache, build_dir, tmp_path):
    (tmp_path / "own model").mkdir()
    spared = [tmp_path / name for name in ("cache/references/kept/a", "cache/venv/python", "own model/weights")]
    for path in spared:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("precious")
    idle, used = (cache("locate", shape(layers)).stdout.strip() for layers in (1, 2))
    (tmp_path / "cache/models/linked").symlink_to(tmp_path / "own model")

    # It has its model by the time that it opens the pipe.
    os.mkfifo(tmp_path / "text")
    export = [build_dir / "assay", "export", "-c", shape(2), "-t", build_dir / "share/assay/bundled/model"]
    export += ["--calibration_file", tmp_path / "text"]
    environment = os.environ | {"ASSAY_CACHE": str(tmp_path / "cache")}
    with subprocess.Popen(export, cwd=tmp_path, env=environment), (tmp_path / "text").open("w"):
        cache("cache", "--trim", "0")
    assert all(path.exists() for path in spared) and Path(used).is_dir() and not Path(idle).exists()
