#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "crowfly/requests.h"
#include "sdk/cli/console.h"

namespace crowfly::cli {

// How one copy was made, as its line of output says.
struct Stored {
  static Stored of(const PutResult& put) { return {put.etag, put.version_id, put.bytes, put.route}; }
  static Stored of(const GetResult& got) { return {got.info.etag, got.info.version_id, got.bytes, got.route}; }
  static Stored of(const CopyResult& copy) { return {copy.etag, copy.version_id, {}, {}, copy.source_version_id}; }

  std::string etag{};
  std::string version_id{};
  std::optional<uint64_t> bytes{};  // Unless the server made it.
  std::optional<Route> route{};     // If bytes moved.
  std::string source_version_id{};
};

// With the time that it took, if its start is given.
void report_copy(Console& console, const std::string& action, const std::string& from, const std::string& to,
                 const Stored& stored, std::optional<std::chrono::steady_clock::time_point> started);

}  // namespace crowfly::cli
