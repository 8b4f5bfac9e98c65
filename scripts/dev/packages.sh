# shellcheck shell=bash
# Installing what a step lacks. Sourced by ./dev and by the labs.

CACHE_HOME=${XDG_CACHE_HOME:-$HOME/.cache}/railcheck-dev
UNPACKED=$CACHE_HOME/unpacked

missing_packages() { # PACKAGE...: prints those that are not installed
  local package
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || echo "$package"
  done
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# A package's scripts, and Ubuntu's needrestart, may not start or restart any service.
apt_get() {
  as_root env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 NEEDRESTART_SUSPEND=1 \
    apt-get -qq -o DPkg::Lock::Timeout=300 -o Acquire::Retries=3 -o Dpkg::Use-Pty=0 "$@"
}

new_packages() { # PACKAGE...: prints what installing these would add, leaving out upgrades
  apt-get --simulate install --no-install-recommends "$@" | awk '$1 == "Inst" && $3 !~ /^\[/ { print $2 }'
}

# Some tools bring a timer or a boot script along, as man-db and kmod do. Upgrades keep these disabled.
disable_services() { # PACKAGE...
  local file
  while read -r file; do
    case $file in
      /etc/init.d/*) as_root update-rc.d "${file##*/}" disable 2>/dev/null || true ;; # it may have no links
      */systemd/system/*.*)
        as_root find /etc/systemd/system -path "*.wants/${file##*/}" -type l -delete ;;
    esac
  done < <(dpkg-query --listfiles "$@" 2>/dev/null)
}

install_packages() { # PACKAGE...: installs the missing ones, saying so first
  local missing added status=0
  if ! command -v apt-get >/dev/null; then
    echo "No apt-get here. Assuming that the equivalents of these Debian packages are installed: $*" >&2
    return 0
  fi
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  echo "Installing with apt-get: ${missing[*]}" >&2
  if ((EUID != 0)) && ! command -v sudo >/dev/null; then
    echo "That needs root, and there is no sudo." >&2
    return 1
  fi
  # One broken third-party source fails the update, but need not fail the install.
  apt_get update >&2 || true
  mapfile -t added < <(new_packages "${missing[@]}")
  apt_get install -y --no-install-recommends --no-remove "${missing[@]}" >/dev/null || status=$?
  ((${#added[@]} == 0)) || disable_services "${added[@]}"
  return $status
}

missing_unpacked() { # PACKAGE...: prints those that are not unpacked
  local package
  for package; do [[ -f $UNPACKED/.$package ]] || echo "$package"; done
}

# For servers. Their files go to $UNPACKED and none of their scripts runs, so they get no service, account or
# key, and replace nothing that the machine has. Only the libraries that they lack are installed.
unpack_packages() { # PACKAGE...
  local missing needed package debs
  mapfile -t missing < <(missing_unpacked "$@")
  ((${#missing[@]})) && command -v apt-get >/dev/null || return 0
  echo "Unpacking into $UNPACKED: ${missing[*]}" >&2
  apt_get update >&2 || true
  mapfile -t needed < <(new_packages "${missing[@]}" | grep '^lib' | grep -v '^libjs-')
  install_packages "${needed[@]}" || return 1
  mkdir -p "$UNPACKED"
  debs=$(mktemp -d "$UNPACKED.XXXXXX")
  if (cd "$debs" && apt-get -qq -o Acquire::Retries=3 -o APT::Sandbox::User=root download "${missing[@]}"); then
    for package in "${missing[@]}"; do
      dpkg-deb --extract "$debs/$package"_*.deb "$UNPACKED" && touch "$UNPACKED/.$package"
    done
  fi
  rm -rf "$debs"
  [[ -z $(missing_unpacked "$@") ]]
}

install_conda() { # PREFIX SPEC...: a conda-forge environment, made again when the specs change
  local prefix=$1
  shift
  [[ $(cat "$prefix/.specs" 2>/dev/null) != "$*" ]] || return 0
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is not installed; it is needed to get $* from conda-forge" >&2
    return 1
  fi
  echo "Installing from conda-forge into $prefix: $*" >&2
  [[ ! -d $prefix/conda-meta ]] || rm -rf "$prefix"
  micromamba create -q -y -p "$prefix" --override-channels -c conda-forge "$@" >&2 &&
    echo "$*" >"$prefix/.specs"
}
