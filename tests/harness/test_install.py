"""`cmake --install`: a moved prefix works alone, as a program and as a CMake package."""

import os
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest

CONSUMER_PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(Consumer LANGUAGES CXX)
find_package(Assay 0.1 REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE Assay::runtime Assay::backends Assay::exporters)
"""

CONSUMER_SOURCE = """
#include <iostream>

#include "assay/backends/backends.h"
#include "assay/exporters/export.h"

int main(int, char** argv) {
  assay::ExportOptions options;
  options.recipe.backend = assay::default_backend(options.recipe).name;
  assay::export_program(*assay::Checkpoint::open(argv[1]), options, "model.pte");
  assay::Session session = assay::open_session("model.pte");
  const assay::Token tokens[] = {0, 100};
  std::cout << session.feed(tokens).width;
}
"""


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    subprocess.run(["cmake", "--install", build_dir, "--prefix", folder / "first"], check=True)
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def run(tmp_path):
    """Runs a command in an empty folder with empty caches, and returns its output."""
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "ASSAY_CACHE": str(tmp_path / "cache")}
    return lambda *command: subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)


def test_nothing_points_back_to_the_checkout_or_the_cache(prefix, repo_root):
    assert not [path for path in prefix.rglob("*") if path.is_symlink()]
    package = "".join(path.read_text() for path in prefix.rglob("Assay*.cmake"))
    assert "Assay::runtime" in package
    assert str(repo_root) not in package
    assert "assay/xnnpack/lib" not in package


def test_it_exports_and_runs_the_bundled_model(prefix, run):
    assay = prefix / "bin/assay"
    run(assay, "export", "--checkpoint", prefix / "share/assay/bundled/model", "-kv", "--output_name", "model.pte")
    story = run(assay, "generate", "--model_path", "model.pte", "--prompt", "Once upon a time,", "--temperature", "0")
    assert "lived" in story


def test_it_runs_the_smoke_matrix(prefix, run, tmp_path):
    run(prefix / "bin/assay", "run", "smoke")
    with closing(sqlite3.connect(tmp_path / "assay.db")) as database:
        assert database.execute("SELECT 1 FROM measurements WHERE status = 'ok' AND metric = 'kl'").fetchone()


def test_it_compiles_a_users_matrix(prefix, run, repo_root, tmp_path):
    (tmp_path / "mine.cpp").write_text((repo_root / "configs/smoke.cpp").read_text())
    assert "portable" in run(prefix / "bin/assay", "list", "mine.cpp")


def test_a_project_links_the_libraries(prefix, run, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER_PROJECT)
    (tmp_path / "main.cpp").write_text(CONSUMER_SOURCE)
    run("cmake", "-S", ".", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "build")
    assert run(tmp_path / "build/consumer", prefix / "share/assay/bundled/model") == "2048"


def test_the_manuals_back_end_is_measured(prefix, run, repo_root, tmp_path):
    page = (repo_root / "docs/extending.md").read_text()
    for name, text in re.findall(r"```(?:cpp|cmake)\n(?://|#) (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    [commands] = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    run("env", f"PATH={prefix}/bin:{os.environ['PATH']}", "sh", "-ec", commands)
    with closing(sqlite3.connect(tmp_path / "assay.db")) as database:
        assert database.execute("SELECT name, status, message FROM results WHERE name LIKE '%/mine/%'").fetchall() == [
            ("my/bundled/mine/none/kv/fp32", "ok", ""),
            ("my/bundled/mine/int8/kv/fp32", "skipped", "it multiplies only fp32"),
        ]


def test_the_debian_package_works_alone_and_names_its_libraries(build_dir, run, tmp_path):
    run("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", tmp_path / "made")
    [package] = (tmp_path / "made").glob("assay_*.deb")
    assert "libsqlite3-0" in run("dpkg-deb", "--field", package, "Depends")
    run("dpkg-deb", "--extract", package, "root")
    assert "native/int8" in run(tmp_path / "root/usr/bin/assay", "run", "smoke", "--filter", "native/int8")
