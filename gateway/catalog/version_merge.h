#pragma once

#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>
#include <vector>

#include "gateway/catalog/connection.h"

namespace crowfly::gateway {

// Scans of versions, merged by key and then newest first. Each database must be asked in its own way, or it would sort
// the rest of the bucket to find the first.
class VersionMerge {
 public:
  explicit VersionMerge(const std::vector<std::string_view>& scans)
      : for_sqlite_(fmt::format("{}{}", fmt::join(scans, " UNION ALL "), kOrder)),
        for_postgres_(fmt::format("SELECT * FROM (({0}{1})) AS merged{1}",
                                  fmt::join(scans, fmt::format("{}) UNION ALL (", kOrder)), kOrder)) {
    // It does not see that rows of one key are in the order of their keys.
    boost::algorithm::replace_all(for_postgres_, "key = ?2", "key BETWEEN ?2 AND ?2");
  }

  const char* text_for(const sql::Connection& db) const {
    return (db.is_postgres() ? for_postgres_ : for_sqlite_).c_str();
  }

 private:
  static constexpr std::string_view kOrder = " ORDER BY key, row DESC";

  std::string for_sqlite_;
  std::string for_postgres_;
};

}  // namespace crowfly::gateway
