#pragma once

// The servers at the two ends of a transfer.

#include <memory>
#include <stop_token>
#include <string>

#include "sdk/cli/commands.h"
#include "sdk/cli/location.h"

namespace crowfly::cli {

// Each is null for a folder.
struct Servers {
  // Throws UsageError if another server has no keys of its own.
  Servers(const Config& own, const TransferOptions& options);

  // What tells the source's server from others in marks. Empty if it is the destination's.
  std::string source_identity() const;
  // Whether the object's bucket is one and the same at both ends, under whatever names. Nothing if they will not say.
  // Either may be asked to begin an upload there, which is never seen and is given up at once.
  std::optional<bool> share(const Location& from, const Location& to, const std::stop_token& stop) const;

  std::shared_ptr<client::Context> source;
  std::shared_ptr<client::Context> destination;
  bool is_source_own = false;
};

CopyRequest server_copy(const TransferOptions& options, const Location& from, const Location& to,
                        const std::stop_token& stop);
// Its errors name the option that the source needs.
CopyResult copy_or_explain(const Client& client, const CopyRequest& request);

inline constexpr const char* kFolderRemedy = "for a folder, add --recursive";

}  // namespace crowfly::cli
