#!/usr/bin/env bash
# Gets the daemons that the device and Slurm tests start: sshd, munged, Slurm, and an adbd with Android's shell
# and tools. Their packages are unpacked into the cache and never installed, so no service starts or is enabled,
# and no user or key is made. Only the ssh and adb clients and a few plain tools are installed.
set -euo pipefail
exec >&2

scripts=$(cd "$(dirname "$0")" && pwd)
tools=${XDG_CACHE_HOME:-$HOME/.cache}/assay/device-tools

"$scripts/setup.sh" adb debian-archive-keyring iproute2 libseccomp2 openssh-client qemu-user
[[ -e $tools/complete ]] && exit 0

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
download=(install --yes --download-only --no-install-recommends)

unpack() {
  local archives=$1 root=$2 package
  mkdir -p "$root"
  for package in "$archives"/*.deb; do
    dpkg-deb --extract "$package" "$root"
  done
}

mkdir -p "$work/host/partial"
apt-get -qq -o Dir::Cache::Archives="$work/host" -o Debug::NoLocking=true -o APT::Sandbox::User="$(id -un)" \
  "${download[@]}" --reinstall openssh-server munge slurmctld slurmd slurm-client slurm-wlm-basic-plugins
unpack "$work/host" "$tools/host"

# Debian 12 has no adbd.
"$scripts/trixie_apt.sh" "$work/trixie" deb "${download[@]}" adbd mksh toybox libstdc++6
unpack "$work/trixie/cache/archives" "$tools/phone"
touch "$tools/complete"
