# shellcheck shell=bash
# Configuring and compiling. Needs $root, the top of the source tree, and packages.sh.

# So that a file that is not in the cache is not preprocessed twice.
export CCACHE_DEPEND=1

# One job a core, as long as each can have 1.5 GiB: files that include Beast need over 1 GiB.
job_count() {
  local cores available_kib limit_bytes jobs
  cores=$(nproc)
  available_kib=$(awk '/^MemAvailable:/ {print $2}' /proc/meminfo)
  limit_bytes=$(cat /sys/fs/cgroup/memory.max 2>/dev/null || true)
  if [[ $limit_bytes =~ ^[0-9]+$ ]] && ((limit_bytes / 1024 < available_kib)); then
    available_kib=$((limit_bytes / 1024))
  fi
  jobs=$((available_kib / (1536 * 1024)))
  echo $((jobs < 1 ? 1 : jobs < cores ? jobs : cores))
}

compiler_launcher() { if command -v ccache >/dev/null; then echo ccache; fi; }

# ON only where the code is known to be free of warnings: a newer compiler's must not stop a user's build.
werror_for_users() {
  if is_debian_12 && [[ $(uname -m) == x86_64 && -z ${CXX:-}${CXXFLAGS:-} ]]; then echo ON; else echo OFF; fi
}

# configure PRESET [cmake options]
configure() {
  cmake -S "${root:?}" --preset "$@" -DCMAKE_CXX_COMPILER_LAUNCHER="$(compiler_launcher)" --log-level=WARNING >/dev/null
}

# compile FOLDER [ninja targets]. Two ninjas in one folder would spoil each other's files, hence the lock.
compile() {
  CCACHE_BASEDIR=$root flock --close "$1" ninja -C "$1" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" "${@:2}"
}
