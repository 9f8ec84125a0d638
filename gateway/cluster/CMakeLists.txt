crowfly_library(crowfly_cluster
  PUBLIC crowfly_catalog crowfly_engine fmt::fmt
  PRIVATE spdlog::spdlog)
target_compile_definitions(crowfly_cluster PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
