#pragma once

#include <map>
#include <set>

#include "gateway/cluster/labelled_target.h"
#include "gateway/recovery/frames.h"
#include "gateway/recovery/label_area.h"

namespace crowfly::gateway {

// Connections of its own to the devices of one cluster that answer. Each call blocks, and asks them all at once. A
// device that fails is left out from then on.
class PoolReader {
 public:
  struct Device {
    LogScan scan(const JournalLog& log, uint64_t first_block, const std::function<void(std::string_view)>& take);

    LabelledTarget target;
    layout::Label label;
    uint64_t fence = 0;
    std::optional<SealedAnchor> anchor{};  // Its newest.
  };

  // Without a cluster, it is that of the first label, and one of another throws std::runtime_error.
  PoolReader(std::optional<layout::ClusterId> cluster, fabric::ConnectOptions connect)
      : cluster_(cluster), takes_any_cluster_(!cluster), connect_(std::move(connect)) {}

  bool reach(const std::vector<fabric::Address>& paths);  // True if it found another device.
  bool reach(const Anchor& anchor);
  void look_again();                             // Also at the targets that lacked the cluster's label.
  void leave_out_all_but(const Anchor& anchor);  // Such as forgotten devices.
  void raise_fences(uint64_t term);
  void for_each(const std::function<void(Device&)>& visit);

  // Also from the devices that it names. Throws BrokenSeal.
  std::optional<Anchor> open_newest_anchor(const std::function<std::vector<MasterKey>(const SealedAnchor&)>& keys);
  std::optional<SealedAnchor> newest_anchor() const;

  const std::map<layout::DeviceId, Device>& devices() const { return devices_; }
  std::set<layout::DeviceId> ids() const;
  uint64_t highest_epoch() const;
  uint64_t highest_term() const;
  const std::vector<std::string>& failures() const { return failures_; }

 private:
  std::optional<layout::ClusterId> cluster_;
  const bool takes_any_cluster_;
  const fabric::ConnectOptions connect_;
  std::set<std::string> tried_;
  std::vector<fabric::Address> unlabelled_;
  std::map<layout::DeviceId, Device> devices_;
  std::vector<std::string> failures_;
};

}  // namespace crowfly::gateway
