crowfly_library(crowfly_daemon
  PUBLIC crowfly_protocol
  PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json PkgConfig::systemd PkgConfig::toml spdlog::spdlog)
target_compile_definitions(crowfly_daemon PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
