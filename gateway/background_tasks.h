#pragma once

#include <vector>

#include "gateway/cluster/periodic_task.h"
#include "gateway/storage.h"

namespace crowfly::gateway {

// The work that no request asks for, each kind on a thread of its own. They end in the reverse of the order in which
// they start. New work, such as packing or indexing, is one more task in the constructor.
class BackgroundTasks {
 public:
  // `ask_to_stop` is called once the catalog has a reason to stop.
  BackgroundTasks(const Settings& settings, Storage& storage, Membership& membership,
                  const std::function<void()>& ask_to_stop);
  ~BackgroundTasks();

  // Ends the work that would hold up, or harm, the requests that are draining. The rest goes on until it is destroyed.
  void wind_down();

 private:
  Storage& storage_;
  std::optional<PeriodicTask> sweeping_;
  std::vector<PeriodicTask> tasks_;
};

}  // namespace crowfly::gateway
