crowfly_library(crowfly_http
  FOLDERS auth
  PUBLIC crowfly_protocol pugixml::pugixml
  PRIVATE Boost::url OpenSSL::SSL spdlog::spdlog)
