add_subdirectory(db)

crowfly_library(crowfly_catalog
  FOLDERS access changes cluster maintenance objects space
  PUBLIC crowfly_catalog_db)
