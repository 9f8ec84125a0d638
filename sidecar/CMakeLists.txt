foreach(folder IN ITEMS cache mount peers s3)
  add_subdirectory(${folder})
endforeach()

crowfly_library(crowfly_sidecar
  PUBLIC crowfly_daemon crowfly_sidecar_peers crowfly_sidecar_mount crowfly_sidecar_s3
  PRIVATE PkgConfig::prometheus spdlog::spdlog)

add_executable(crowfly-sidecar main.cpp)
target_link_libraries(crowfly-sidecar PRIVATE crowfly_sidecar)
