"""Fixtures for the tests that need Python packages, the network or ../shared."""

import os
import subprocess
from pathlib import Path

import pytest

# The tests of Core ML have an environment of their own; see their conftest.py.
collect_ignore = ["benchmarks", "fuzz", "backends/coreml"]


@pytest.fixture(scope="session")
def repo_root():
    return Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def build_dir(repo_root):
    """$ASSAY_BUILD, else build/."""
    return Path(os.environ.get("ASSAY_BUILD") or repo_root / "build").resolve()


@pytest.fixture(scope="session")
def shared_data(repo_root):
    """$ASSAY_SHARED_DATA, else ../shared/data: other people's files, which a clone lacks."""
    folder = Path(os.environ.get("ASSAY_SHARED_DATA") or repo_root.parent / "shared/data")
    if not folder.is_dir():
        pytest.skip(f"{folder} is missing")
    return folder.resolve()


@pytest.fixture(scope="session")
def assay(build_dir, tmp_path_factory):
    """Runs the built binary: assay("tokenize", "--tokenizer_path", path, input="text").

    Returns the CompletedProcess, with its output captured as text (bytes with text=False). A
    non-zero exit fails the test unless check=False. `env` adds to the environment, in which
    ASSAY_CACHE is a scratch folder, as is the default `cwd`. Other options go to subprocess.run.
    """
    scratch = tmp_path_factory.mktemp("assay")

    def run(*arguments, check=True, env=None, **options):
        command = [str(word) for word in (build_dir / "assay", *arguments)]
        environment = os.environ | {"ASSAY_CACHE": str(scratch / "cache")} | (env or {})
        options = {"text": True, "cwd": scratch, "timeout": 900} | options
        result = subprocess.run(command, capture_output=True, check=False, env=environment, **options)
        if check and result.returncode != 0:
            pytest.fail(f"{' '.join(command)} exited with {result.returncode}:\n{result.stderr}")
        return result

    return run
