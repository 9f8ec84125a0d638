set(here ${CMAKE_CURRENT_LIST_DIR})

crowfly_test(history SOURCES ${here}/history.cpp ${here}/history_test.cpp LIBRARIES fmt::fmt)

# `ninja simulations` builds the rest.
file(GLOB system CONFIGURE_DEPENDS ${here}/os/*.cpp)
file(GLOB sources CONFIGURE_DEPENDS ${here}/*.cpp)
list(FILTER sources EXCLUDE REGEX _test.cpp)
crowfly_units(units simulation ${sources})
add_library(simulation OBJECT EXCLUDE_FROM_ALL ${system} ${units})
target_link_libraries(simulation PUBLIC crowfly_gateway crowfly_client CLI11::CLI11 nlohmann_json::nlohmann_json
                                        OpenSSL::Crypto spdlog::spdlog SQLite::SQLite3)
target_compile_options(simulation PRIVATE -O2)

add_executable(crowfly-simulation EXCLUDE_FROM_ALL)
target_link_libraries(crowfly-simulation PRIVATE simulation)
add_custom_target(simulations DEPENDS crowfly-simulation)

# crowfly-simulation-NAME has a copy of one source file, with `right` changed to `wrong`. The file's unit is compiled
# again with the copy, and linked ahead of the original.
function(plant_bug name library file right wrong)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
  file(READ ${PROJECT_SOURCE_DIR}/${file} original)
  string(REPLACE "${right}" "${wrong}" planted "${original}")
  if(planted STREQUAL original)
    message(FATAL_ERROR "The bug ${name} cannot be planted: ${file} no longer has the text ${right}")
  endif()
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/planted/${name})
  file(CONFIGURE OUTPUT ${folder}/${file} CONTENT "@planted@" @ONLY)
  get_property(unit GLOBAL PROPERTY unit:${file})
  add_executable(crowfly-simulation-${name} EXCLUDE_FROM_ALL $<IF:$<BOOL:${unit}>,${unit},${folder}/${file}>)
  target_include_directories(crowfly-simulation-${name} PRIVATE ${folder} $<TARGET_PROPERTY:${library},INCLUDE_DIRECTORIES>)
  target_compile_definitions(crowfly-simulation-${name} PRIVATE $<TARGET_PROPERTY:${library},COMPILE_DEFINITIONS>)
  target_link_libraries(crowfly-simulation-${name} PRIVATE simulation)
  target_compile_options(crowfly-simulation-${name} PRIVATE -w)
  add_dependencies(simulations crowfly-simulation-${name})
endfunction()

plant_bug(no-flush crowfly_engine sdk/engine/blob_writer.cpp "run(std::move(flushes), std::move(done))" "done(nullptr)")
plant_bug(early-reclaim crowfly_space gateway/space/sweeper.cpp "now >= tickets_.front().at + lease_" "true")
plant_bug(no-quarantine crowfly_catalog gateway/catalog/space/reservations.cpp "in_doubt.contains(extent.device)" "false")
plant_bug(no-lease-check crowfly_client sdk/client/direct/block_read.cpp
  "context_.layouts.cover_or_follow(leased_, outcome.completed_at, retry) != leased_" "false")
plant_bug(no-log-rewrite crowfly_catalog_db gateway/catalog/db/sqlite/log_file.cpp
  "pwrite(log.get(), buffer.data(), bytes, offset)" "bytes")
plant_bug(no-pings crowfly_cluster gateway/cluster/health_monitor.cpp "health->is_in_flight || now < health->sent_at + kInterval" "true")
plant_bug(no-rollback-check crowfly_catalog gateway/catalog/maintenance/lost_writes.cpp "++row.device.unverified;" "")
plant_bug(no-delete-event crowfly_catalog gateway/catalog/objects/versions.cpp
  "tell_of(db, kind, bucket, key, version.object)" "tell_of(db, ObjectEvent::Kind::tagged, bucket, key, version.object)")
plant_bug(early-answer crowfly_catalog_db gateway/catalog/db/database.cpp "&& !may_append" "&& !db.events().empty()")
# Blocks are freed and granted ahead of the journal, which only a change to an object brings up to date.
plant_bug(early-reuse crowfly_catalog_db gateway/catalog/db/database.cpp "&& !may_append" "&& db.events().empty()")
plant_bug(no-fence-check crowfly_recovery gateway/recovery/log_set.cpp "check_fence(log, term, end_step)" "end_step(nullptr)")
plant_bug(no-term-lease crowfly_recovery gateway/recovery/term_lease.cpp "lease_covers(confirmed_at_, now)" "true")
plant_bug(stale-tail crowfly_catalog gateway/catalog/journal_records.cpp "!are_enough(others, strength)" "true")
plant_bug(no-cache-uses crowfly_catalog gateway/catalog/caches/recent_uses.cpp "at = std::max(at, latest);" "")
