crowfly_library(crowfly_s3
  SOURCES attributes.cpp buckets.cpp call.cpp checksums.cpp conditions.cpp copy.cpp deletion.cpp direct.cpp errors.cpp
          listing.cpp multipart.cpp payload.cpp reading.cpp route_table.cpp routes.cpp service.cpp writing.cpp xml.cpp
  PUBLIC crowfly_admin crowfly_auth crowfly_store
  PRIVATE pugixml::pugixml spdlog::spdlog)
