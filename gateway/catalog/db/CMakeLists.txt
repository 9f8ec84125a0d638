function(embed_migrations folder output)
  file(GLOB migrations CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.sql)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${migrations})
  set(literals "")
  foreach(migration IN LISTS migrations)
    file(READ ${migration} sql)
    string(APPEND literals "R\"sql(${sql})sql\",\n")
  endforeach()
  file(CONFIGURE OUTPUT ${output} CONTENT "@literals@" @ONLY)
endfunction()

embed_migrations(schema migrations.inc)
embed_migrations(schema/postgresql postgres_migrations.inc)

crowfly_library(crowfly_catalog_db
  FOLDERS postgres sqlite
  PUBLIC crowfly_gateway_error Boost::headers fmt::fmt
  PRIVATE SQLite::SQLite3 PostgreSQL::PostgreSQL OpenSSL::SSL spdlog::spdlog)
target_include_directories(crowfly_catalog_db PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
