crowfly_library(crowfly_client
  FOLDERS credentials direct gpu http s3 sidecar transfer
  PUBLIC crowfly_engine
  PRIVATE Boost::url OpenSSL::SSL fmt::fmt nlohmann_json::nlohmann_json pugixml::pugixml ${CMAKE_DL_LIBS})
target_include_directories(crowfly_client PUBLIC ${PROJECT_SOURCE_DIR}/sdk/include)
target_compile_definitions(crowfly_client PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")

# libcrowfly: the same objects, of which only the public interface can be seen.
add_library(crowfly_shared SHARED $<TARGET_OBJECTS:crowfly_client>)
add_library(Crowfly::crowfly ALIAS crowfly_shared)
target_link_libraries(crowfly_shared PRIVATE crowfly_client)
target_link_options(crowfly_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(crowfly_shared PUBLIC cxx_std_20)
target_include_directories(crowfly_shared INTERFACE
  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/protocol/include> $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sdk/include>)
set_target_properties(crowfly_shared PROPERTIES
  OUTPUT_NAME crowfly
  EXPORT_NAME crowfly
  VERSION ${PROJECT_VERSION}
  # Structs gain fields in minor releases, so programs are built against one of those.
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
