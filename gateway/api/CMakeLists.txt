crowfly_library(crowfly_api
  FOLDERS admin direct routing s3
  PUBLIC crowfly_access crowfly_monitoring crowfly_recovery
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml spdlog::spdlog)
