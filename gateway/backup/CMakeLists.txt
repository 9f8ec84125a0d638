crowfly_library(crowfly_backup
  SOURCES anchor.cpp catalog_checker.cpp master_key.cpp restore.cpp seal.cpp sealed_copy.cpp
          snapshotter.cpp
  PUBLIC crowfly_auth crowfly_store
  PRIVATE spdlog::spdlog)
