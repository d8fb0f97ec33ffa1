"""Fixtures for the tests that start real daemons. With $ASSAY_REQUIRE_DEVICES, as in CI, none may be skipped."""

import os

import pytest
from rig import Rig, unavailable

MATRIX = r"""
#include <assay/matrix.h>
using namespace assay::matrix;

int main() {
  const Table once = Table{}.samples(1);
  const std::string journal = R"(echo {n} >>"$BOARD/journal")";
  const std::string alone = R"(mkdir "$BOARD/busy" && sleep 0.1 && rmdir "$BOARD/busy")";
  // Slowly, since a shell that is refused memory crashes, and the watchdog must come first.
  const std::string grow = R"(x=0123456789; while [ ${#x} -lt 1000000 ]; do x=$x$x; done
                              n=0; while :; do n=$((n + 1)); eval "v$n=\$x"; sleep 0.1; done)";
  print({
      once.axis("n", {"1", "2"}).command("before", journal),
      once.command("held", R"(touch "$BOARD/held"; while [ -e "$BOARD/hold" ]; do sleep 0.1; done)"),
      once.axis("n", {"3", "4", "5"}).command("after", journal),
      once.axis("n", {"1", "2", "3", "4"}).command("alone", alone),
      once.command("limit-memory", grow).memory_cap(24_MiB),
      once.command("limit-time", "sleep 987").deadline_seconds(2),
      once.command("limit-crash", "kill -s SEGV $$"),
      once.axis("word", {R"(it's a "$HOME" `id` \n; *)"}).files({"a 'b' $c"})
          .command("text", R"(printf %s {word} | cat - a*/* >"$BOARD/text")"),
  });
}
"""


@pytest.fixture(scope="session")
def give_up():
    return pytest.fail if os.environ.get("ASSAY_REQUIRE_DEVICES") else pytest.skip


@pytest.fixture(scope="module")
def rig(build_dir, give_up):
    """With the matrix commands.cpp, whose cells are chosen with --filter."""
    if reason := unavailable():
        give_up(reason)
    with Rig(build_dir) as made:
        made.write("commands.cpp", MATRIX)
        made.write("a 'b' $c/d \"e\"", "|file")
        yield made


@pytest.fixture
def database(tmp_path):
    return tmp_path / "assay.db"
