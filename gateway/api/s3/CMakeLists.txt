crowfly_library(crowfly_s3_api
  PUBLIC crowfly_api crowfly_monitoring crowfly_store
  PRIVATE nlohmann_json::nlohmann_json)
