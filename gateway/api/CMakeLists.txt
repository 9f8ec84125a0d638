# What the families of routes share. They lie over it and know nothing of each other, and routing lies over them.
crowfly_library(crowfly_api
  PUBLIC crowfly_access crowfly_cluster crowfly_http pugixml::pugixml)

foreach(folder IN ITEMS s3 direct admin sts routing)
  add_subdirectory(${folder})
endforeach()
