# shellcheck shell=bash
# Configuring and compiling. Needs $root, the top of the source tree.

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

# configure PRESET [cmake options]
configure() {
  local launcher=
  if command -v ccache >/dev/null; then launcher=ccache; fi
  cmake -S "${root:?}" --preset "$@" -DCMAKE_CXX_COMPILER_LAUNCHER="$launcher" --log-level=WARNING >/dev/null
}

# compile FOLDER [ninja targets]. Two ninjas in one folder would spoil each other's files, hence the lock.
compile() {
  flock --close "$1" ninja -C "$1" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(job_count)}" "${@:2}"
}
