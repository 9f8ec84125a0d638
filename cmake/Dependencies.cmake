# Finds every library first, so that one message can name all the Debian packages that are missing.
set(missing_packages)

# need(DEBIAN_PACKAGE name [find_package's other arguments])
macro(need package name)
  find_package(${name} ${ARGN} QUIET)
  if(NOT ${name}_FOUND)
    list(APPEND missing_packages ${package})
  endif()
endmacro()

# need_module(DEBIAN_PACKAGE name MODULE) makes PkgConfig::name.
macro(need_module package name module)
  if(PkgConfig_FOUND)
    pkg_check_modules(${name} QUIET IMPORTED_TARGET ${module})
  endif()
  if(NOT ${name}_FOUND)
    list(APPEND missing_packages ${package})
  endif()
endmacro()

find_package(Threads REQUIRED)
need(pkg-config PkgConfig)
need(libboost-url-dev Boost 1.81 CONFIG COMPONENTS url)
need(nlohmann-json3-dev nlohmann_json)
need(libfmt-dev fmt)
need(libpugixml-dev pugixml)
need_module(libisal-dev isal libisal)
need_module(libxxhash-dev xxhash libxxhash>=0.8)
need_module("libnvme-dev;libjson-c-dev" nvme libnvme)
need_module("librdmacm-dev;libibverbs-dev" verbs "librdmacm;libibverbs")

# A process may hold several copies of OpenSSL, so the portable module has one that no other can see or stand in for.
if(CROWFLY_PORTABLE)
  set(OPENSSL_USE_STATIC_LIBS ON)
endif()
need(libssl-dev OpenSSL 3)

if(CROWFLY_PYTHON)
  need(python3-dev Python 3.11 COMPONENTS Interpreter Development.Module)
endif()
if(NOT CROWFLY_SDK_ONLY)
  need(libsqlite3-dev SQLite3 3.37)
  need(libpq-dev PostgreSQL 14)
  need(libspdlog-dev spdlog)
  need(libcli11-dev CLI11)
  need_module(prometheus-cpp-dev prometheus prometheus-cpp-core)
  need_module(libfuse3-dev fuse fuse3>=3.12)
  need_module(libsystemd-dev systemd libsystemd)
  need_module(libtomlplusplus-dev toml tomlplusplus)
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR "Libraries are missing, or too old. On Debian or Ubuntu:\n"
                      "  apt-get install ${missing_packages}\n"
                      "Debian 12's Boost.URL is in libboost1.81-dev and libboost-url1.81-dev.")
endif()
