#!/usr/bin/env bash
# Checks every file that git tracks or would add. .ci/run installs the tools; clang-tidy needs a build.
# usage: lint.sh [CHECK...]    (format, python, shell, workflows, tidy; default: all of them)
set -euo pipefail

cd "$(dirname "$0")/.."
cache=${XDG_CACHE_HOME:-$HOME/.cache}/assay
PATH=$cache/venv/bin:$cache/actionlint/bin:$PATH

files() {
  git ls-files -z --cached --others --exclude-standard -- "$@"
}

check_format() {
  files '*.cpp' '*.cc' '*.h' | xargs -0 clang-format-19 --dry-run --Werror
}

check_python() {
  ruff check . && ruff format --check . && files '*.py' ':!tests' | xargs -0 mypy --strict
}

check_shell() {
  files '*.sh' .ci/run | xargs -0 shellcheck
}

# A workflow is any YAML file with jobs, so templates outside .github are checked too.
check_workflows() {
  { git grep -lz --untracked '^jobs:' -- '*.yml' '*.yaml' || true; } | xargs -0 --no-run-if-empty actionlint
}

# Clang cannot read GCC's precompiled header, and would parse all of it for every file.
check_tidy() {
  local commands=${ASSAY_BUILD:-build}/tidy
  mkdir -p "$commands"
  sed 's/ -Winvalid-pch -include .*cmake_pch\.hxx[\\"]*//' "$commands/../compile_commands.json" >"$commands/compile_commands.json"
  files '*.cpp' | xargs -0 -n 1 -P "$(nproc)" clang-tidy-19 --quiet -p "$commands" 2>&1 |
    sed '/^[0-9]* warnings\? generated\.$/d'
}

(($#)) || set -- format python shell workflows tidy
failed=()
for check; do
  if ! declare -F "check_$check" >/dev/null; then
    echo "lint: there is no check '$check'; choose from format, python, shell, workflows and tidy" >&2
    exit 2
  fi
  echo "lint: $check" >&2
  "check_$check" || failed+=("$check")
done

if ((${#failed[@]})); then
  echo "lint: failed: ${failed[*]}" >&2
  exit 1
fi
