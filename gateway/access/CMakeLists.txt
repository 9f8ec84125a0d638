crowfly_library(crowfly_access
  SOURCES audit_log.cpp bucket_name.cpp condition.cpp condition_check.cpp decision.cpp directory.cpp intake.cpp
          policy.cpp policy_check.cpp policy_reader.cpp public_access.cpp resource_check.cpp wildcard.cpp
  PUBLIC crowfly_auth crowfly_store
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml spdlog::spdlog)
