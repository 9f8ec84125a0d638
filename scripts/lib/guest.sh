# shellcheck shell=bash
# The suites of scripts/test that run in the QEMU guest. Needs its functions, and its other libraries.

install_guest() {
  install_packages qemu-system-x86 busybox-static kmod cpio xz-utils iproute2 mount awscli curl jq procps e2fsprogs ||
    return
  # The guest's kernel is downloaded by a name from apt's lists, which must be fresh.
  if [[ ! -d ${GUEST_CACHE:-${cache:?}/guest}/kernel ]]; then apt_get update || true; fi
}

suite_guest() {
  local test
  once install_guest && build release && once install_python_package || return
  local -x CROWFLY_PYTHON=${python:?}/bin/python
  for test in test/guest/*; do
    if [[ -f $test && -x $test ]]; then check "$test" scripts/softroce-vm "$test"; fi
  done
}

can_be_root() { ((EUID == 0)) || command -v sudo >/dev/null; }

# Clean systems with the packages installed, as archives in build/trees. debootstrap and chroot need root.
make_trees() {
  build release && install_packages debootstrap && scripts/package >&2 && mkdir -p build/trees "$cache" &&
    as_root unshare --mount --pid --fork "${root:?}/test/packages/make-trees" "$cache" "$root/build/trees"
}

suite_packages() {
  if ! can_be_root; then
    skip "This suite needs root or sudo, for debootstrap."
    return
  fi
  once install_guest || return
  check test/packages/make-trees once make_trees
  once make_trees || return 0
  GUEST_TARGETS=1 check test/packages/service scripts/softroce-vm test/packages/service
}

has_compose() { [[ -d $cache/compose/conda-meta ]]; }

install_docker() {
  install_packages libdevmapper1.02.1 libseccomp2 procps && unpack_packages "$cache/docker" docker.io containerd runc tini &&
    { has_compose || micromamba create --yes --quiet --prefix "$cache/compose" --channel conda-forge docker-compose; }
}

can_run_demo() { can_be_root && { has_compose || command -v micromamba >/dev/null; }; }

suite_demo() {
  if ! can_run_demo; then
    skip "This suite needs root or sudo, for debootstrap, and micromamba on the PATH, for conda-forge's docker-compose."
    return
  fi
  once install_guest && once install_docker && once make_trees &&
    GUEST_TARGETS=1 GUEST_TIMEOUT_S=2400 check test/packages/demo scripts/softroce-vm test/packages/demo
}
