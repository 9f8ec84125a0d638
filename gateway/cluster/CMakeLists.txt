crowfly_library(crowfly_cluster
  PUBLIC crowfly_catalog crowfly_engine
  PRIVATE crowfly_space spdlog::spdlog)
target_compile_definitions(crowfly_cluster PRIVATE CROWFLY_VERSION="${PROJECT_VERSION}")
