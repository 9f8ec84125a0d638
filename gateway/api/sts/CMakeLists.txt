crowfly_library(crowfly_sts_api
  PUBLIC crowfly_api)
