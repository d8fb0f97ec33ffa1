#!/usr/bin/env bash
# Runs apt-get on Debian 13's archive, from the machine's own mirror, with all its state in FOLDER. To it,
# nothing is installed, and the machine's own apt configuration is left alone.
# usage: trixie_apt.sh FOLDER deb|deb-src ARGUMENT...
set -euo pipefail

work=${1:?usage: trixie_apt.sh FOLDER deb|deb-src ARGUMENT...}
kind=$2
shift 2

private_apt() {
  apt-get -qq -o Dir::Etc::SourceList="$work/sources.list" -o Dir::Etc::SourceParts="$work/parts" \
    -o Dir::State::Lists="$work/lists" -o Dir::State::Status="$work/status" -o Dir::Cache="$work/cache" \
    -o Acquire::Languages=none -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" "$@"
}

# shellcheck disable=SC2016  # apt expands these, not the shell.
mirror=$(apt-get indextargets --format '$(ORIGIN) $(LABEL) $(REPO_URI)' |
  awk '$1 == "Debian" && $2 == "Debian" && !seen++ {print $3}')
if [[ -z $mirror ]]; then
  echo "apt knows no Debian mirror; run apt-get update" >&2
  exit 1
fi

mkdir -p "$work"/{lists/partial,cache/archives/partial,parts}
touch "$work/status"
echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$work/sources.list"
private_apt update
private_apt "$@"
