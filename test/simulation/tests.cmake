set(here ${CMAKE_CURRENT_LIST_DIR})

crowfly_test(history SOURCES ${here}/history.cpp ${here}/history_test.cpp LIBRARIES fmt::fmt)

# `ninja simulations` builds the rest.
add_library(simulation OBJECT EXCLUDE_FROM_ALL
  ${here}/os/descriptors.cpp ${here}/os/disks.cpp ${here}/os/network.cpp ${here}/os/scheduler.cpp
  ${here}/os/libc_clocks.cpp ${here}/os/libc_descriptors.cpp ${here}/os/libc_files.cpp ${here}/os/libc_sockets.cpp
  ${here}/os/libc_memory.cpp ${here}/os/libc_threads.cpp
  ${here}/block_watch.cpp ${here}/cluster.cpp ${here}/faults.cpp ${here}/history.cpp ${here}/main.cpp
  ${here}/payloads.cpp ${here}/record.cpp ${here}/scenario.cpp ${here}/worker.cpp)
target_link_libraries(simulation PUBLIC crowfly_gateway crowfly_client CLI11::CLI11 nlohmann_json::nlohmann_json
                                        OpenSSL::Crypto spdlog::spdlog SQLite::SQLite3)
target_compile_options(simulation PRIVATE -O2)

add_executable(crowfly-simulation EXCLUDE_FROM_ALL)
target_link_libraries(crowfly-simulation PRIVATE simulation)
add_custom_target(simulations DEPENDS crowfly-simulation)

# crowfly-simulation-NAME has a copy of one source file, with `right` changed to `wrong`, linked ahead of the original.
function(plant_bug name file right wrong)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  file(READ ${PROJECT_SOURCE_DIR}/${file} original)
  string(REPLACE "${right}" "${wrong}" planted "${original}")
  if(planted STREQUAL original)
    message(FATAL_ERROR "The bug ${name} cannot be planted: ${file} no longer has the text ${right}")
  endif()
  file(CONFIGURE OUTPUT planted/${name}.cpp CONTENT "@planted@" @ONLY)
  add_executable(crowfly-simulation-${name} EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/planted/${name}.cpp)
  target_link_libraries(crowfly-simulation-${name} PRIVATE simulation)
  target_compile_options(crowfly-simulation-${name} PRIVATE -w)
  add_dependencies(simulations crowfly-simulation-${name})
endfunction()

plant_bug(no-flush sdk/engine/blob_writer.cpp "run(std::move(flushes), std::move(done))" "done(nullptr)")
plant_bug(early-reclaim gateway/space/sweeper.cpp "now >= tickets_.front().at + lease_" "true")
plant_bug(no-quarantine gateway/catalog/reservations.cpp "in_doubt.contains(extent.device)" "false")
plant_bug(no-lease-check sdk/client/direct/block_read.cpp
  "context_.snapshots.cover_or_follow(snapshot_, outcome.completed_at, effort) != snapshot_" "false")
plant_bug(no-log-rewrite gateway/catalog/log_file.cpp "check(log.write(offset, piece));" "")
plant_bug(no-pings gateway/space/pulse.cpp "pulse->is_in_flight || now < pulse->sent_at + kInterval" "true")
plant_bug(no-rollback-check gateway/catalog/lost_writes.cpp "unverified = unverified + 1" "unverified = 0")
