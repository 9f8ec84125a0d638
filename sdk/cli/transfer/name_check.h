#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "sdk/cli/location.h"

namespace crowfly::cli {

// By its Server header.
inline bool keeps_every_name(const std::string& server) { return server == "Crowfly" || server == "AmazonS3"; }

// Whether a server that takes keys for paths could tidy it into another.
bool is_unclean_path(const std::string& key);

// Some servers take keys for paths: MinIO stores /k as k, and leaves a/b out of its listings if there is an object a.
// A GET is misled just as the PUT was, so only a listing shows what became of a name. Any thread may call it.
class NameCheck {
 public:
  // `top` is the folder that is copied to. A dry run writes no probes, and takes them to pass.
  NameCheck(Client client, Location top, bool is_dry_run, std::stop_token stop);

  // Throws Error if the server would tidy the key into another.
  void check_spelling(const std::string& key) const;
  // Throws Error if the key leads to another's object, or if the server cannot have it beside an object that is there
  // or has been claimed. The claim lasts as long as the result.
  std::shared_ptr<void> claim(const std::string& key);
  // After the write.
  bool is_listed(const std::string& key);

 private:
  bool answers_to(const std::string& key) const;
  std::vector<std::string> first_keys(const std::string& prefix) const;
  std::optional<std::string> claimed_rival_of(const std::string& key) const;
  std::optional<std::string> stored_rival_of(const std::string& key);
  bool lists_probes(const std::vector<std::string>& keys) const;
  bool can_nest();

  const Client client_;
  const Location top_;
  const bool is_dry_run_;
  const std::stop_token stop_;

  std::mutex mutex_;
  std::set<std::string> claimed_;
  std::string last_listed_;  // The folders above it need no second look.
  std::mutex probe_mutex_;
  std::optional<bool> can_nest_;
};

}  // namespace crowfly::cli
