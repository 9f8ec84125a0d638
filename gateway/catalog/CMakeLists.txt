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

crowfly_library(crowfly_catalog
  SOURCES amendments.cpp batch_packer.cpp blobs.cpp bucket_settings.cpp buckets.cpp cluster.cpp columns.cpp database.cpp
          extents.cpp feed.cpp lifecycle.cpp lifecycle_rules.cpp listing.cpp lock.cpp objects.cpp records.cpp
          redundancy.cpp repairs.cpp reservations.cpp rows.cpp sqlite.cpp uploads.cpp versions.cpp
          check.cpp deallocation.cpp haste.cpp log_file.cpp lost_writes.cpp quarantine.cpp recent_lookups.cpp restore.cpp snapshots.cpp
          damage.cpp page_checksums.cpp verify.cpp
          migrations.cpp access_keys.cpp pools.cpp quotas.cpp tenants.cpp
          arenas.cpp catalog.cpp counters.cpp gateways.cpp granter.cpp job.cpp lookups.cpp memo.cpp reservation_commits.cpp sqlite_database.cpp
          postgres/dialect.cpp postgres/verify_tables.cpp postgres/link.cpp postgres/migrations.cpp postgres/postgres.cpp
          postgres/postgres_database.cpp postgres/session.cpp postgres/transfer.cpp postgres/witness.cpp
          postgres/rehearsed.cpp postgres/statement.cpp postgres/url.cpp postgres/writer.cpp
  PUBLIC crowfly_layout
  PRIVATE crowfly_fabric SQLite::SQLite3 PostgreSQL::PostgreSQL OpenSSL::Crypto OpenSSL::SSL fmt::fmt spdlog::spdlog
          Threads::Threads)
target_include_directories(crowfly_catalog PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
