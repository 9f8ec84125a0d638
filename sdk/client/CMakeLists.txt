crowfly_library(crowfly_client
  SOURCES client.cpp clock.cpp config.cpp context.cpp error.cpp keeper.cpp reports.cpp streams.cpp task_pool.cpp
          direct/blob_upload.cpp direct/block_read.cpp direct/devices.cpp direct/fallbacks.cpp direct/layout_cache.cpp
          direct/protocol.cpp direct/reservations.cpp direct/snapshots.cpp
          http/endpoint.cpp http/http.cpp http/openssl_call.cpp http/stream.cpp
          s3/buckets.cpp s3/copy.cpp s3/deletes.cpp s3/fields.cpp s3/get.cpp s3/multipart.cpp s3/objects.cpp
          s3/rotation.cpp s3/service.cpp s3/tags_and_locks.cpp s3/tour.cpp
          transfer/direct_upload.cpp transfer/download.cpp transfer/files.cpp transfer/open_object.cpp
          transfer/plain_upload.cpp transfer/put.cpp transfer/stream_upload.cpp
          batch.cpp direct/batch_layouts.cpp direct/batch_leases.cpp direct/saved_batch.cpp transfer/open_batch.cpp
          transfer/plain_batch.cpp admin.cpp upkeep.cpp memory.cpp direct/batch_upload.cpp direct/reserved_space.cpp
          transfer/batch_read.cpp transfer/merged_reads.cpp transfer/prefetched.cpp transfer/put_many.cpp
          verification.cpp
  PUBLIC crowfly_engine crowfly_sigv4
  PRIVATE Boost::url OpenSSL::SSL fmt::fmt pugixml::pugixml)
target_include_directories(crowfly_client PUBLIC ${PROJECT_SOURCE_DIR}/sdk/include)
target_compile_definitions(crowfly_client PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")

# libcrowfly: the same objects, of which only the public interface can be seen.
add_library(crowfly_shared SHARED $<TARGET_OBJECTS:crowfly_client>)
add_library(Crowfly::crowfly ALIAS crowfly_shared)
target_link_libraries(crowfly_shared PRIVATE crowfly_client)
target_link_options(crowfly_shared PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_features(crowfly_shared PUBLIC cxx_std_20)
target_include_directories(crowfly_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/sdk/include>)
set_target_properties(crowfly_shared PROPERTIES
  OUTPUT_NAME crowfly
  EXPORT_NAME crowfly
  VERSION ${PROJECT_VERSION}
  # Structs gain fields in minor releases, so programs are built against one of those.
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINKER_LANGUAGE CXX
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
