# The parsers, without the servers, transports and catalog that share their libraries and take minutes to compile.
add_library(crowfly_fuzz STATIC fuzzer.cpp plans.cpp)

# parsers(FOLDER FILE...). A unit stays within one library, since only there do private names differ.
function(parsers folder)
  list(TRANSFORM ARGN PREPEND ${PROJECT_SOURCE_DIR}/${folder}/ OUTPUT_VARIABLE sources)
  string(REPLACE / - name fuzz-${folder})
  crowfly_units(units ${name} ${sources})
  target_sources(crowfly_fuzz PRIVATE ${units})
endfunction()

# Other presets configure this folder only so that clang-tidy can check the fuzzers.
if(CROWFLY_FUZZ)
  parsers(gateway/access bucket_name.cpp)
  parsers(gateway/access/policy condition.cpp condition_check.cpp fact.cpp other_actions.cpp pattern.cpp policy.cpp
          policy_check.cpp policy_reader.cpp resource_check.cpp wildcard.cpp)
  parsers(gateway/api call.cpp conditions.cpp s3/form_policy.cpp)
  parsers(gateway/catalog changes/change_record.cpp journal/stored_forms.cpp journal_records.cpp records.cpp)
  parsers(gateway/recovery frames.cpp label_area.cpp seal.cpp)
  parsers(http auth/authenticate.cpp auth/aws_chunked.cpp auth/signature_v2.cpp form_parser.cpp target.cpp)
  parsers(sdk/client credentials/ini.cpp credentials/shell_words.cpp)
  parsers(sdk/cli key_file.cpp)
  parsers(sdk/fabric address.cpp block/device_file.cpp block/lane.cpp nvme/ana.cpp nvme/handshake.cpp nvme/identity.cpp
          nvme/wire.cpp tcp/outbox.cpp tcp/tcp_link.cpp)
  parsers(sidecar/mount names.cpp)
  parsers(target admin_commands.cpp connection.cpp controllers.cpp discovery.cpp flusher.cpp pacer.cpp stream.cpp
          volume.cpp)
endif()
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
