crowfly_library(crowfly_auth
  SOURCES authenticate.cpp aws_chunked.cpp host_names.cpp root_key.cpp signature_v2.cpp
  PUBLIC crowfly_http crowfly_layout crowfly_sigv4
  PRIVATE OpenSSL::Crypto)
