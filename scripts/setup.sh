#!/usr/bin/env bash
# Installs what building Assay needs, and only what is missing. Its output goes to standard error.
# usage: setup.sh [PACKAGE...]    (further Debian packages to install)
set -euo pipefail
exec >&2

tools=(ca-certificates ccache cmake g++ git ninja-build pkgconf)
# The libraries follow cmake/dependencies.cmake.
packages=(
  flatbuffers-compiler libflatbuffers-dev
  libboost-dev libcli11-dev libfmt-dev libicu-dev libpcre2-dev libpugixml-dev libsentencepiece-dev libsimdjson-dev
  libsqlite3-dev libsqlitecpp-dev libxxhash-dev libzip-dev nlohmann-json3-dev
  libcsv-dev libjs-chart.js
  libbenchmark-dev libgmock-dev libgtest-dev
  "$@"
)
# The first Debian version with dynamically quantized and blockwise kernels.
oldest_xnnpack=0.0~git20241108
xnnpack_prefix=${XDG_CACHE_HOME:-$HOME/.cache}/assay/xnnpack

installed() {
  [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$1" 2>/dev/null) =~ (^|$'\n')installed ]]
}

apt_as_root() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@")
  if ((EUID == 0)); then
    "${command[@]}"
  elif command -v sudo >/dev/null; then
    sudo "${command[@]}"
  else
    echo "setup: there is no sudo. As root, run: apt-get $*"
    return 1
  fi
}

# One broken third-party source fails an update, though Debian's own lists may be fine.
update_lists() {
  [[ -z ${updated:-} ]] || return 0
  updated=yes
  apt_as_root update || echo "setup: apt-get update failed; going on with the lists at hand"
}

install_missing() {
  local package missing=()
  for package; do
    installed "$package" || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "setup: installing ${missing[*]}"
  update_lists
  apt_as_root install --yes --no-install-recommends --no-remove "${missing[@]}"
}

xnnpack_package_is_new_enough() {
  local version
  version=$(LC_ALL=C apt-cache policy libxnnpack-dev | awk '$1 == "Candidate:" {print $2}')
  [[ $version == [0-9]* ]] && dpkg --compare-versions "$version" ge "$oldest_xnnpack"
}

# Installs XNNPACK, or else what building it takes, and then sets must_build.
prepare_xnnpack() {
  [[ -n ${ASSAY_XNNPACK_ROOT:-} || -e $xnnpack_prefix/complete ]] && return
  # Container images come without package lists.
  [[ -n $(apt-get indextargets) ]] || update_lists
  if xnnpack_package_is_new_enough; then
    install_missing libxnnpack-dev libcpuinfo-dev libpthreadpool-dev
    return
  fi
  # XNNPACK's own build lists its kernels with a Python script.
  install_missing debian-archive-keyring dpkg-dev python3 && must_build=yes
}

build_xnnpack() {
  [[ -n ${must_build:-} ]] || return 0
  echo "setup: building XNNPACK once, which takes a few minutes; the log is $xnnpack_prefix.log"
  mkdir -p "$xnnpack_prefix" &&
    "$(dirname "$0")/build_xnnpack.sh" "$xnnpack_prefix" >"$xnnpack_prefix.log" 2>&1
}

do_without_xnnpack() {
  echo "setup: XNNPACK could not be had, so xnnpack cells will be skipped"
}

if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
  echo "setup: this system has no apt, so nothing is installed. Assay needs the equivalents of"
  echo "Debian's ${tools[*]} ${packages[*]} libcurl4-openssl-dev." | fold -s -w 100
  echo "For the xnnpack back end, set ASSAY_XNNPACK_ROOT to the folder where XNNPACK is installed."
  # The user may have them all already; CMake names any that is missing.
  command -v cmake >/dev/null || exit 1
  exit 0
fi

# Debian's flavours of libcurl exclude each other, and any will do.
installed 'libcurl4-*-dev' || packages+=(libcurl4-openssl-dev)
install_missing "${tools[@]}"
prepare_xnnpack || do_without_xnnpack
# Unpacking waits on the disk and building on the cores. As a pipeline they run together, and Ctrl-C ends both.
install_missing "${packages[@]}" >&2 | { build_xnnpack || do_without_xnnpack; }
