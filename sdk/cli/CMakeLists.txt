add_executable(crowfly
  bench.cpp console.cpp copy.cpp format.cpp inspect.cpp interrupt.cpp jobs.cpp location.cpp main.cpp objects.cpp
  attach.cpp catalog.cpp check.cpp quarantine.cpp record.cpp upkeep.cpp)
target_link_libraries(crowfly PRIVATE crowfly_client Boost::headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
                                     PkgConfig::nvme)
