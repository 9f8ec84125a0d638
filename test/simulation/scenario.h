#pragma once

#include "protocol/admin/tenancy.h"
#include "test/simulation/cluster.h"
#include "test/simulation/faults.h"
#include "test/simulation/worker.h"

namespace crowfly::simulation {

// One run: clients work while faults strike; then the faults stop, and all must come right.
class Scenario {
 public:
  explicit Scenario(const std::filesystem::path& folder) : cluster_(folder) {}

  // Returns if every check passes.
  void run(const std::vector<std::string>& fault_names);

 private:
  void run_client(Path path);
  void work_under(Faults& faults);
  void read_everything();
  void check_catalog();
  bool is_healthy() const;
  void check_redundancy_returns(bool must_scrub);
  void check_silent_failure_is_noticed();
  void check_upload_outlives_restore();
  protocol::BucketUsage set_cache(const std::string& change) const;
  void check_cache_keeps_what_is_read();
  void check_space_returns();
  void check_damaged_catalog_is_restored();
  void check_displaced_gateway_is_silent();
  void check_histories();
  void start_gateway();
  void stop_gateway();  // Cleanly, and until it is started.
  // Fails the run if it takes ten minutes. An Error counts as "not yet".
  void await(const std::string& what, const std::function<bool()>& condition);

  Cluster cluster_;
  Ledger ledger_;
  Client admin_{cluster_.client_config(Path::gateway)};
  bool is_working_ = true;
  std::set<const Process*> busy_clients_;
};

}  // namespace crowfly::simulation
