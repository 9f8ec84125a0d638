add_executable(crowfly
  bench.cpp console.cpp copy.cpp format.cpp inspect.cpp interrupt.cpp jobs.cpp location.cpp main.cpp objects.cpp
  attach.cpp catalog.cpp check.cpp quarantine.cpp record.cpp upkeep.cpp common_options.cpp walk.cpp
  arguments.cpp tenancy.cpp tenancy_arguments.cpp
  doctor/doctor.cpp doctor/node.cpp doctor/paths.cpp
  sync/bucket_source.cpp sync/etag_check.cpp sync/folder_source.cpp sync/origin.cpp sync/sync.cpp)
target_link_libraries(crowfly PRIVATE crowfly_client Boost::headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
                                     PkgConfig::nvme)
