crowfly_library(crowfly_access
  SOURCES audit_log.cpp condition.cpp decision.cpp directory.cpp intake.cpp policy.cpp policy_reader.cpp
          public_access.cpp wildcard.cpp
  PUBLIC crowfly_auth crowfly_store
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml spdlog::spdlog)
