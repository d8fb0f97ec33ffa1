"""The examples in the docs on matrices and workers run as printed."""

import json
import re

import pytest


@pytest.fixture
def examples(repo_root):
    """The code blocks of one language on a page."""

    def find(page, language):
        return re.findall(rf"```{language}\n(.*?)```", (repo_root / "docs" / page).read_text(), re.DOTALL)

    return find


def test_example_worker(assay, examples, tmp_path):
    [worker] = examples("worker-protocol.md", "python")
    [matrix] = examples("worker-protocol.md", "cpp")
    assert len(worker.splitlines()) <= 50
    (tmp_path / "worker.py").write_text(worker)
    (tmp_path / "sort.cpp").write_text(matrix)

    assay("run", "sort.cpp", cwd=tmp_path)
    cell = json.loads(assay("show", "latest", "sort/size=100000", "--json", cwd=tmp_path).stdout)
    assert cell["status"] == "ok"
    assert cell["metrics"]["sort_ms"]["unit"] == "ms"
    assert len(cell["metrics"]["sort_ms"]["samples"]) == 3
    assert cell["diagnosis"]["resolved"] == {"size": "100000"}


def test_example_matrices(assay, examples, tmp_path):
    models, commands = examples("matrices.md", "cpp")
    (tmp_path / "models.cpp").write_text(models)
    (tmp_path / "commands.cpp").write_text(commands)

    assay("run", "models.cpp", cwd=tmp_path)
    listed = json.loads(assay("list", "commands.cpp", "--json", cwd=tmp_path).stdout)
    assert [cell["cell"] for cell in listed] == [
        "count/lines=1000",
        "count/lines=50000",
        "BM_Parse/64",
        "BM_Print",
        "sort/size=1000",
    ]
