# shellcheck shell=bash
# What the labs share. W is the lab's directory; LAB is its name, for messages.

SELF=$(readlink -f "$0")
LAB=$(basename "$SELF" .sh)
PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=scripts/dev/packages.sh
. "${SELF%/*}/../../scripts/dev/packages.sh"

die() {
  echo "$LAB: $*" >&2
  exit 1
}

usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$SELF" >&2
  exit 2
}

need_namespaces() {
  ((EUID == 0)) || die "needs root"
  unshare --net --mount --pid --fork true 2>/dev/null || die "this machine does not allow new namespaces"
}

# A lab lists what it installs in PACKAGES, and what it only unpacks in SERVERS.
get_packages() {
  install_packages "${PACKAGES[@]}"
  unpack_packages "${SERVERS[@]}"
}

need_packages() {
  local missing
  command -v dpkg-query >/dev/null || die "needs Debian's packages"
  missing=$({ missing_packages "${PACKAGES[@]}" && missing_unpacked "${SERVERS[@]}"; } | xargs)
  [[ -z $missing ]] || die "not installed: $missing (run '$0 install')"
}

# In the lab's own mount namespace: the unpacked servers appear under /usr, where they look for their parts.
mount_servers() { mount -t overlay -o "lowerdir=$W/unpacked/usr:/usr" overlay /usr; }

# Prints /etc/passwd with the account that sshd drops its privileges to.
passwd_with_sshd() {
  grep -v '^sshd:' /etc/passwd
  echo 'sshd:x:65533:65534::/run/sshd:/usr/sbin/nologin'
}

# Sets W. The path goes into configuration files and socket names, so it must be plain and short,
# whatever TMPDIR is.
make_lab_dir() { # [DIR]
  W=$(realpath -m "${1:-$(mktemp -d "/tmp/$LAB.XXXXXX")}")
  [[ $W =~ ^[A-Za-z0-9/._-]{1,60}$ ]] || die "$W: at most 60 letters, digits and /._- may be used"
  case $W/ in /run/* | /var/lib/* | /var/log/*) die "$W would be hidden inside the lab" ;; esac
  [[ -z $(ls -A "$W" 2>/dev/null) ]] || die "$W is not empty"
  umask 022
  mkdir -p "$W/log"
  touch "$W/.$LAB"
  ln -s "$(realpath -m "$UNPACKED")" "$W/unpacked"
}

# Called by the lab's process 1 while it still sees the outer /proc, which gives its outside pid.
record_init() {
  local stat
  (($$ == 1)) || die "this command is internal"
  read -r -a stat </proc/self/stat
  echo "${stat[0]} ${stat[21]}" >"$W/init.pid"
  trap 'touch "$W/exited"' EXIT
}

# Prints the outside pid of the lab's process 1, if that is still the process that `up` started.
init_pid() {
  local pid start
  [[ -f $W/init.pid ]] && read -r pid start <"$W/init.pid" || return 1
  [[ $(cut -d' ' -f22 "/proc/$pid/stat" 2>/dev/null) == "$start" ]] && echo "$pid"
}

running_pid() { init_pid || die "no lab is running in $W"; }

# When process 1 dies, the kernel ends the rest of the lab and drops its mounts and links.
stop_init() {
  local pid
  [[ -e $W/.$LAB ]] || die "$W is not a lab directory"
  if pid=$(init_pid); then kill -KILL "$pid"; fi
  rm -f "$W/init.pid"
}

remove_lab_dir() { [[ -n ${LAB_KEEP:-} ]] || rm -rf --one-file-system "$W"; }

# Until `trap - EXIT`, a failure stops the lab and keeps its logs.
stop_on_failure() {
  trap 'tail -n 5 "$W"/log/*.log >&2 || true; LAB_KEEP=1 cmd_down; echo "$LAB: failed; logs are in $W/log" >&2' EXIT
}

wait_for() { # SECONDS WHAT CMD...
  local end=$((SECONDS + $1)) what=$2
  shift 2
  until "$@" >"$W/log/wait.log" 2>&1; do
    [[ ! -e $W/exited ]] || die "the lab stopped while waiting for: $what"
    ((SECONDS < end)) || die "timed out waiting for: $what ($(tail -n 1 "$W/log/wait.log"))"
    sleep 0.3
  done
  printf '%s: %3d s  %s\n' "$LAB" "$SECONDS" "$what" >&2
}

start_daemon() { # NAME CMD...
  "${@:2}" >"$W/log/$1.log" 2>&1 &
}

# The command line of a lab whose `up` takes no arguments.
dispatch() {
  case ${1:-} in
    install) cmd_install ;;
    check) cmd_check ;;
    up) cmd_up ;;
    run) W=$(realpath -m "${2:?usage: run DIR CMD...}"); cmd_run "${@:3}" ;;
    down) W=$(realpath -m "${2:?usage: down DIR}"); cmd_down ;;
    _init) W=$2; cmd_init ;;
    *) usage ;;
  esac
}
