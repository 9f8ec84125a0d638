crowfly_library(crowfly_protocol
  FOLDERS data admin
  PUBLIC crowfly_layout
  PRIVATE Boost::url OpenSSL::Crypto fmt::fmt nlohmann_json::nlohmann_json)
# Installed with the SDK's headers.
target_include_directories(crowfly_protocol PUBLIC include)
