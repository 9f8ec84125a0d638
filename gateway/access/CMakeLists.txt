crowfly_library(crowfly_access
  FOLDERS policy
  PUBLIC crowfly_auth crowfly_engine
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml spdlog::spdlog)
