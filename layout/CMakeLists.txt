crowfly_library(crowfly_layout
  SOURCES batch.cpp checksum.cpp cipher.cpp crc.cpp label.cpp layout.cpp messages.cpp parity.cpp placement.cpp plan.cpp
          redundancy.cpp stored_form.cpp tenancy.cpp text.cpp
  PRIVATE Boost::headers OpenSSL::Crypto PkgConfig::isal fmt::fmt nlohmann_json::nlohmann_json)
