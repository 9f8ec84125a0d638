# shellcheck shell=bash
# Clean systems with the packages installed, as archives in build/trees. Needs $root, packages.sh and tools.sh.

trees=${root:?}/build/trees

# By way of root, which debootstrap and chroot need.
make_trees() {
  install_packages debootstrap && "$root/scripts/package" >&2 && mkdir -p "$trees" "${cache:?}" &&
    as_root unshare --mount --pid --fork "$root/test/packages/make-trees" "$cache" "$trees"
}

install_docker_for_guest() {
  install_packages libdevmapper1.02.1 libseccomp2 procps && unpack_packages "$cache/docker" docker.io containerd runc tini &&
    { has_compose || micromamba create --yes --quiet --prefix "$cache/compose" --channel conda-forge docker-compose; }
}

has_compose() { [[ -d $cache/compose/conda-meta ]]; }
