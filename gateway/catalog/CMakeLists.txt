add_subdirectory(db)

crowfly_library(crowfly_catalog
  FOLDERS access caches changes cluster journal maintenance objects space
  PUBLIC crowfly_catalog_db
  PRIVATE spdlog::spdlog)
