crowfly_library(crowfly_s3
  SOURCES attributes.cpp buckets.cpp call.cpp checksums.cpp conditions.cpp copy.cpp deletion.cpp direct.cpp errors.cpp
          inspection.cpp lifecycle.cpp listing.cpp locks.cpp multipart.cpp payload.cpp reading.cpp route_table.cpp routes.cpp
          service.cpp tags.cpp versions.cpp writing.cpp xml.cpp xml_fields.cpp
  PUBLIC crowfly_admin crowfly_auth crowfly_store
  PRIVATE pugixml::pugixml spdlog::spdlog)
