crowfly_library(crowfly_http
  SOURCES certificate.cpp connection.cpp dates.cpp domains.cpp form_parser.cpp seating.cpp server.cpp target.cpp
  PRIVATE Boost::url OpenSSL::SSL Threads::Threads spdlog::spdlog)
