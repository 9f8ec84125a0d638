# The parsers, without the servers, transports and catalog that share their libraries and take minutes to compile.
set(parsers
  gateway/access/bucket_name.cpp gateway/access/condition.cpp gateway/access/condition_check.cpp
  gateway/access/policy.cpp gateway/access/policy_check.cpp gateway/access/policy_reader.cpp
  gateway/access/resource_check.cpp gateway/access/wildcard.cpp
  http/auth/authenticate.cpp http/auth/aws_chunked.cpp http/auth/signature_v2.cpp
  gateway/catalog/records.cpp http/form_parser.cpp http/target.cpp
  gateway/api/call.cpp gateway/api/conditions.cpp gateway/api/s3/form_policy.cpp
  target/admin_commands.cpp target/connection.cpp target/controllers.cpp
  target/discovery.cpp target/flusher.cpp target/pacer.cpp target/stream.cpp
  target/volume.cpp
  sdk/fabric/address.cpp sdk/fabric/block/device_file.cpp sdk/fabric/nvme/handshake.cpp sdk/fabric/nvme/wire.cpp
  sdk/fabric/nvme/ana.cpp
  sdk/fabric/block/lane.cpp sdk/fabric/nvme/identity.cpp sdk/fabric/tcp/outbox.cpp sdk/fabric/tcp/tcp_link.cpp)
list(TRANSFORM parsers PREPEND ${PROJECT_SOURCE_DIR}/)
if(NOT CROWFLY_FUZZ)
  set(parsers)  # A second compile command would have clang-tidy check each twice.
endif()
add_library(crowfly_fuzz STATIC fuzzer.cpp plans.cpp ${parsers})
target_link_libraries(crowfly_fuzz PUBLIC crowfly_protocol Boost::url fmt::fmt OpenSSL::Crypto PkgConfig::nvme Threads::Threads)
target_compile_definitions(crowfly_fuzz PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")

file(GLOB fuzzers CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_fuzzer.cpp)
foreach(source IN LISTS fuzzers)
  string(REPLACE _fuzzer.cpp "" name ${source})
  add_executable(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} PRIVATE crowfly_fuzz)
  # Unused functions go, and with them their calls to what was left out.
  target_link_options(fuzz-${name} PRIVATE -fsanitize=fuzzer LINKER:--gc-sections)
endforeach()

# Counting the branches of the checks would slow the search, and steer it away from the parsers.
if(CROWFLY_FUZZ)
  set_source_files_properties(fuzzer.cpp plans.cpp ${fuzzers} PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
endif()
