crowfly_library(crowfly_s3
  SOURCES acl.cpp admin.cpp attributes.cpp buckets.cpp call.cpp checksums.cpp conditions.cpp copy.cpp cors.cpp
          cors_rules.cpp deletion.cpp direct_reading.cpp direct_writing.cpp
          errors.cpp form_body.cpp form_policy.cpp inspection.cpp lifecycle.cpp
          listing.cpp locks.cpp multipart.cpp object_pages.cpp ownership.cpp payload.cpp post_object.cpp reading.cpp
          route_table.cpp routes.cpp service.cpp tags.cpp unconfigured.cpp versions.cpp writing.cpp xml.cpp
          xml_fields.cpp access_keys.cpp authorise.cpp callers.cpp encryption.cpp policies.cpp pools.cpp tenants.cpp
  PUBLIC crowfly_access crowfly_admin crowfly_auth crowfly_backup crowfly_store
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml spdlog::spdlog)
