"""A clone of this repository in which to make up history, and the assay that judges it."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

from regressions import Edit

HERE = Path(__file__).resolve().parent
REPOSITORY = HERE.parents[2]
IDENTITY = ("-c", "user.name=Replay", "-c", "user.email=replay@localhost", "-c", "commit.gpgsign=false")


class ScratchClone:
    """Everything lives in `folder`, Assay's cache included, so that a later run can go on from there."""

    def __init__(self, folder: Path, assay: Path) -> None:
        self.folder = folder.resolve()
        self.root = self.folder / "clone"
        self.executable = assay.resolve()
        if not self.root.exists():
            subprocess.run(["git", "clone", "--quiet", str(REPOSITORY), str(self.root)], check=True)
            self.git("tag", "start")

    def git(self, *arguments: str) -> str:
        command = ["git", "-C", str(self.root), *IDENTITY, *arguments]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()

    def has(self, tag: str) -> bool:
        return bool(self.git("tag", "--list", tag))

    def switch(self, revision: str) -> None:
        self.git("checkout", "--quiet", "--force", "--detach", revision)

    def commit(self, subject: str, edit: Edit | None = None, tag: str = "") -> None:
        """Without an edit, it changes nothing that is compiled."""
        if edit:
            edit.apply(self.root)
        with (self.root / "docs" / "notes.md").open("a") as notes:
            notes.write(subject + "\n")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", subject)
        if tag:
            self.git("tag", "--force", tag)

    def assay(self, *arguments: str) -> dict[str, Any]:
        """Its JSON output, with its exit status as "exit"; or, if it gave none, its log as "error"."""
        command = [str(self.executable), *arguments, "--repo", str(self.root), "--db", str(self.folder / "assay.db")]
        environment = {**os.environ, "ASSAY_CACHE": str(self.folder / "cache")}
        ran = subprocess.run([*command, "--json"], env=environment, capture_output=True, text=True, check=False)
        return {"exit": ran.returncode, **(json.loads(ran.stdout) if ran.stdout else {"error": ran.stderr})}

    def worker(self, commit: str) -> Path | None:
        """The worker that assay has built and kept for a commit."""
        return next(self.folder.glob(f"cache/repositories/*/*/builds/{commit}/build/assay-worker"), None)
