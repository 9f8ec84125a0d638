#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "sdk/cli/location.h"
#include "sdk/cli/transfer/destination.h"

namespace crowfly::cli {

// Moves objects within a bucket by the gateway's rename, where that gives what a copy and a delete would. Any thread
// may call it.
class Renamer {
 public:
  static constexpr size_t kGroupObjects = 100;

  // Null if this run can rename nothing.
  static std::unique_ptr<Renamer> for_run(const Run& run, const std::shared_ptr<client::Context>& context);

  Renamer(const Run& run, const std::shared_ptr<client::Context>& context);

  bool takes_plain_objects() const { return takes_plain_objects_; }

  // The copies must have their descriptions. Returns those that are still to be moved. One that is renamed is given to
  // `on_renamed`, and one whose outcome is unknown is an error on the console.
  std::vector<Copy> rename(std::vector<Copy> copies, const std::function<void(const Copy&)>& on_renamed);

 private:
  bool rename_together(std::span<Copy> copies, const std::function<void(const Copy&)>& on_renamed);

  const Run& run_;
  const Client client_;
  const Location from_;
  const Location to_;
  const bool takes_plain_objects_;
  std::atomic<bool> is_supported_ = true;
};

}  // namespace crowfly::cli
