crowfly_library(crowfly_routing
  PUBLIC crowfly_admin_api crowfly_direct_api crowfly_s3_api crowfly_sts_api
  PRIVATE crowfly_daemon fmt::fmt)
