crowfly_library(crowfly_admin
  SOURCES metrics.cpp status.cpp
  PUBLIC crowfly_http crowfly_space
  PRIVATE PkgConfig::prometheus)
target_compile_definitions(crowfly_admin PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
