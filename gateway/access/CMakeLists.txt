crowfly_library(crowfly_access
  PUBLIC crowfly_auth crowfly_engine
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml spdlog::spdlog)
