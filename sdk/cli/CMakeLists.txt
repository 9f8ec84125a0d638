crowfly_folder_units(units crowfly doctor transfer)
add_executable(crowfly main.cpp ${units})
target_link_libraries(crowfly PRIVATE crowfly_client Boost::headers CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
                                     PkgConfig::nvme)
