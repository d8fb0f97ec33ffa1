# shellcheck shell=sh
# All that Assay runs on a device, beside workers. It is sent to a plain `sh`, followed by one of:
#   open_control, and then a line of `answer ...` for each request, for as long as the device is in use;
#   session ..., which runs one worker or receives one object.
# It needs only POSIX tools, so Android's mksh and toybox will do. mksh's numbers have 32 bits, so sizes are text.

# ---- Sessions. The host sends nothing more until it has read the announcement, so the shell cannot buffer it.

session() {
  "$@"
  printf '\nassay-ended %s\n' $? >&2
  exit
}

announce() { printf '\nassay-started %s %s\n' $$ $$; }

# FOLDER DATA_KIB WORD...
start_worker() {
  # shellcheck disable=SC2016  # The inner shell expands these. It becomes the worker, so $$ is the worker's id.
  sh -c 'cd "$1" || exit
    { ulimit -d "$2"; echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null
    shift 2
    printf "\nassay-started %s %s\n" $PPID $$
    exec "$@"' sh "$@"
}

# Syncing means that neither a reboot can tear an object, nor its writing disturb a timing.

# PATH BYTES
receive_file() {
  announce
  # shellcheck disable=SC2046  # Splitting drops the spaces that some systems' wc prints.
  mkdir -p "${1%/*}" && cat >"$1" && [ $(wc -c <"$1") = "$2" ] && chmod 700 "$1" &&
    { sync "$1" 2>/dev/null || sync; }
}

# PATH
receive_folder() {
  announce
  mkdir -p "$1" && cd "$1" && tar -xmof - && { find . -type f -exec sync {} + 2>/dev/null || sync; }
}

# ---- The control shell

answer() {
  true >"$own/heard"
  "$@" </dev/null
  printf '\nassay-done %s\n' $?
}

# PROCESS. The folder in which that control shell leaves its marks. It is named for when the process started, so
# neither a reboot nor a reused id can make a dead shell look alive.
marks_of() {
  if [ -d /proc/self ]; then
    read -r boot </proc/sys/kernel/random/boot_id
    read -r status <"/proc/$1/stat"
    # shellcheck disable=SC2086  # The fields are meant to be split.
    set -- "$1" ${status##*") "}
    echo "$controls.$boot-${21}.$1"
  else
    echo "$controls.$(ps -o lstart= -p "$1" | tr -cd 0-9).$1"
  fi
} 2>/dev/null

is_alive() { [ "$1" = "$(marks_of "${1##*.}")" ]; }

# Ends every session that this shell watches, gives up its turn, and ends itself.
finish() {
  read -r groups <"$own/groups"
  for group in $groups; do kill -s KILL -- "-$group"; done
  rm -rf "$own"
  kill -s KILL -- -$$
}

# FOLDER SILENCE_SECONDS
open_control() {
  if [ -d /data/local/tmp ]; then
    folder=${1:-/data/local/tmp/assay} controls=${ASSAY_LOCK:-/data/local/tmp/assay.lock}.control
  else
    folder=${1:-${XDG_CACHE_HOME:-$HOME/.cache}/assay/device} controls=${ASSAY_LOCK:-/tmp/assay.lock}.control
  fi
  own=$(marks_of $$)
  groups=
  for other in "$controls".*; do is_alive "$other" || rm -rf "$other" 2>/dev/null; done
  mkdir -m 755 "$own" || exit
  trap 'finish 2>/dev/null' EXIT HUP PIPE TERM
  (umask 077 && mkdir -p -- "$folder/assay-objects") && cd -- "$folder" >/dev/null || exit

  # A link that is cut may stay open for hours, so silence also ends the shell.
  (
    trap '' HUP
    while sleep "$2" && rm "$own/heard"; do :; done
    finish
  ) </dev/null >/dev/null 2>&1 &
  answer printf 'folder %s\n' "$PWD"
}

# Whether another live control shell has left this mark.
is_marked() {
  for mark in "$controls".*/"$1"; do
    other=${mark%/*}
    [ -e "$mark" ] && [ "$other" != "$own" ] && is_alive "$other" && return
  done
  return 1
}

# Each shell marks its claim and then looks for others', so two may both withdraw, but never both stay. A dead
# shell's mark does not count, and those who already wait go first.
claim_turn() {
  if [ -e "$own/waits" ] || ! is_marked waits; then
    true >"$own/holds" || return
    if ! is_marked holds; then
      rm -rf "$own/waits" assay-drafts && mkdir -m 700 assay-drafts && echo granted
      return
    fi
    rm "$own/holds"
  fi
  true >"$own/waits"
}

end_turn() { rm -rf assay-drafts "$own/holds"; }

# GROUP
watch_group() {
  groups="$groups $1"
  echo "$groups" >"$own/groups" && oom_kills
}

# GROUP
end_group() {
  kill -s KILL -- "-$1" 2>/dev/null
  others=
  for group in $groups; do [ "$group" = "$1" ] || others="$others $group"; done
  groups=$others
  echo "$groups" >"$own/groups"
}

# SIGNAL GROUP
signal_group() { kill -s "$1" -- "-$2" 2>/dev/null || true; }

oom_kills() { grep '^oom_kill ' /proc/vmstat 2>/dev/null || true; }

# PROCESS. In KiB, for it and each descendant. On Linux this starts no process, since it runs during timings.
memory_of() {
  if [ ! -d /proc/self ]; then
    echo "Resident: $(ps -o rss= -p "$1")"
    return
  fi
  while read -r key value _; do
    case $key in VmHWM: | Rss*:) echo "$key $value" ;; esac
  done <"/proc/$1/status"
  for list in "/proc/$1"/task/*/children; do
    children=
    read -r children <"$list"
    for child in $children; do memory_of "$child"; done
  done
  true
} 2>/dev/null

# PATTERN... Each readable file, with its first line.
read_files() {
  # shellcheck disable=SC2048  # The patterns are meant to be expanded.
  for file in $*; do
    read -r line <"$file" && echo "$file $line"
  done
  true
} 2>/dev/null

# OBJECT
use_object() { if [ -d "assay-objects/$1" ]; then touch "assay-objects/$1" && echo present; fi; }

list_objects() { ls -t assay-objects; }

# DRAFT
discard_draft() {
  chmod -R u+w "assay-drafts/$1" 2>/dev/null
  rm -rf "assay-drafts/$1"
}

# OBJECT. It is moved first, so that half of one is never taken for all of it.
remove_object() { mv "assay-objects/$1" assay-drafts/ && discard_draft "$1"; }

# OBJECT
keep_draft() { mv "assay-drafts/$1" assay-objects/ && touch "assay-objects/$1"; }

# ---- Probing

# FILE KEY. The value in the first line that is like `key : value` or `key="value"`.
field() { sed -n "/^$2[[:space:]]*[:=][[:space:]\"]*\([^\"]*\).*/{s//\1/p;q;}" "$1"; }

probe_android() {
  echo "system android"
  echo "os Android $(getprop ro.build.version.release) $(getprop ro.build.fingerprint)"
  echo "processor $(getprop ro.soc.model)"
  echo "gpu $(cat /sys/class/kgsl/kgsl-3d0/gpu_model || getprop ro.hardware.egl)"
  case $(getprop ro.boot.qemu)$(getprop ro.kernel.qemu) in *1*) echo "emulator the Android emulator" ;; esac
}

probe_linux() {
  echo "system linux"
  echo "os $(field /etc/os-release PRETTY_NAME)"
  echo "processor $(field /proc/cpuinfo 'model name')"
  echo "features $(field /proc/cpuinfo flags)$(field /proc/cpuinfo Features)"
  echo "cores $(field /proc/self/status Cpus_allowed_list)"
  echo "memory $(field /proc/meminfo MemTotal | sed 's/kB/KiB/')"
  for card in /sys/class/drm/renderD*; do echo "gpu $(field "$card/device/uevent" DRIVER)"; done
  if command -v getprop >/dev/null; then probe_android; fi
}

probe_macos() {
  echo "system macos"
  echo "os macOS $(sw_vers -productVersion) $(sw_vers -buildVersion)"
  echo "processor $(sysctl -n machdep.cpu.brand_string)"
  echo "cores 0-$(($(sysctl -n hw.ncpu) - 1))"
  echo "memory $(sysctl -n hw.memsize)"
}

# Lines of a key and its value. A later line replaces an earlier one, unless its value is empty.
probe() {
  echo "architecture $(uname -m)"
  echo "kernel $(uname -sr)"
  echo "taskset $(command -v taskset)"
  if [ "$(uname -s)" = Darwin ]; then probe_macos; else probe_linux; fi
  read_files '/sys/devices/system/cpu/cpu*/cpu_capacity' '/sys/devices/system/cpu/cpu*/cpufreq/cpuinfo_max_freq' \
    '/sys/devices/system/cpu/cpu*/topology/thread_siblings_list'
} 2>/dev/null
