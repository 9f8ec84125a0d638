#pragma once

#include "test/simulation/cluster.h"

namespace crowfly::simulation {

// Does harm at random. Each run has its own few kinds, so that the gentle ones are not always drowned by the others.
// It never destroys or damages more devices than the redundancy covers.
class Faults {
 public:
  // With no names, the kinds are random.
  Faults(Cluster& cluster, const std::vector<std::string>& names);

  void strike();
  bool includes(std::string_view name) const;
  bool are_over() const { return commands_under_way_ == 0 && now() > all_over_at_; }

 private:
  void kill(Machine& machine);
  void cut_power(Machine& machine);
  void cut_all_power(Machine& machine);
  void pause_process(Machine& machine);
  void delay_thread(Machine& machine);
  void hold_link(Machine& machine);
  void isolate(Machine& machine);
  void hold_connection(Machine& machine);
  void reset_connections(Machine& machine);
  void hang_disk(Machine& machine);
  void fail_namespace(Machine& machine);
  void fail_sync(Machine& machine);
  void restart_gateway(Machine& machine);
  void rot(Machine& machine);
  void restore_old_image(Machine& machine);
  void destroy_drive(Machine& machine);
  void drain_for_a_while(Machine& machine);
  void lose_data_folder(Machine& machine);
  void hide_journals_tail(Machine& machine);
  void restore_old_folder(Machine& machine);

  Time how_long();
  Machine* fragile_target();
  // On the operator's own process, which tries until it is done.
  void operate(std::function<void(const Client&)> command);

  struct Kind {
    const char* name;
    void (Faults::*strike)(Machine&);
  };

  Cluster& cluster_;
  std::vector<Kind> kinds_;
  Time all_over_at_{};
  std::set<uint8_t> destroyed_;
  std::set<uint8_t> imaged_;
  bool has_folder_copy_ = false;
  int commands_under_way_ = 0;
};

}  // namespace crowfly::simulation
