crowfly_library(crowfly_sigv4 SOURCES sigv4.cpp PRIVATE Boost::url OpenSSL::Crypto)
