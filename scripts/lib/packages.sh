# shellcheck shell=bash
# The distribution's packages. Source this, then call: install_packages wrk curl

say() { printf '%s\n' "$*" >&2; }

die() {
  say "${0##*/}: $*"
  exit 1
}

is_debian_12() { grep -qs '^12\.' /etc/debian_version; }

is_installed() { dpkg-query -W -f '${Status}\n' "$1" 2>/dev/null | grep -q ' installed$'; }

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    say "There is no sudo here. Run this as root, then try again: $*"
    return 1
  fi
}

apt_get() {
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@" </dev/null >&2
}

# Installs those that are missing. Where there is no apt it names them all, and trusts that they are there.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    say "This needs your system's equivalents of these Debian packages: $*"
    return
  fi
  local package missing=()
  for package; do is_installed "$package" || missing+=("$package"); done
  ((${#missing[@]} > 0)) || return 0
  say "Installing ${missing[*]}"
  # One unreachable source fails the update, though the others may have all that is needed.
  apt_get update || true
  apt_get install -y --no-install-recommends "${missing[@]}"
}

# unpack_packages FOLDER PACKAGE...: for servers, which installing would start.
unpack_packages() {
  local package
  [[ ! -d $1 ]] || return 0
  say "Unpacking ${*:2} in $1"
  apt_get update || true
  rm -rf "$1.new" && mkdir -p "$1.new" &&
    (cd "$1.new" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "${@:2}") || return
  for package in "$1.new"/*.deb; do dpkg -x "$package" "$1.new" && rm "$package" || return; done
  mv "$1.new" "$1"
}

# install_sdk_packages [OTHER PACKAGE...]
install_sdk_packages() {
  # Debian 12's unversioned Boost is 1.74, which has no Boost.URL.
  local boost=(libboost-dev libboost-url-dev)
  if is_debian_12; then boost=(libboost1.81-dev libboost-url1.81-dev); fi
  install_packages g++ ccache cmake ninja-build pkg-config "${boost[@]}" libisal-dev libnvme-dev libjson-c-dev \
    libpugixml-dev libfmt-dev libssl-dev nlohmann-json3-dev librdmacm-dev libibverbs-dev libxxhash-dev "$@"
}

install_build_packages() {
  install_sdk_packages libspdlog-dev libcli11-dev prometheus-cpp-dev libtomlplusplus-dev libsqlite3-dev \
    libpq-dev libsystemd-dev libfuse3-dev fuse3 ibverbs-providers
}
