"""The benchmarks here edit Assay's source, so a change to it must not leave them behind unnoticed."""

import shutil
from pathlib import Path

import pytest
import regressions
from scratch_clone import REPOSITORY

EDITS = [
    regressions.CAST_TO_FP32,
    regressions.ONE_DUMMY_TOKEN,
    regressions.ROPE_EXPONENT,
    regressions.SYNTAX_ERROR,
    regressions.slow_rope(0.05),
    regressions.extra_buffer(4096),
    regressions.padding(16),
]


@pytest.mark.parametrize("edit", EDITS, ids=lambda edit: edit.file)
def test_an_edit_still_applies(edit: regressions.Edit, tmp_path: Path) -> None:
    copy = tmp_path / edit.file
    copy.parent.mkdir(parents=True)
    shutil.copy(REPOSITORY / edit.file, copy)
    edit.apply(tmp_path)
    assert edit.new in copy.read_text()
