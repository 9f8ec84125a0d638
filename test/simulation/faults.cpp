#include "test/simulation/faults.h"

#include <algorithm>
#include <fstream>

#include "test/simulation/os/network.h"
#include "test/simulation/record.h"

namespace crowfly::simulation {

Faults::Faults(Cluster& cluster, const std::vector<std::string>& names) : cluster_(cluster) {
  static constexpr Kind kAll[] = {
      {"kill", &Faults::kill},
      {"power cut", &Faults::cut_power},
      {"power cut everywhere", &Faults::cut_all_power},
      {"pause", &Faults::pause_process},
      {"late thread", &Faults::delay_thread},
      {"late link", &Faults::hold_link},
      {"isolation", &Faults::isolate},
      {"late connection", &Faults::hold_connection},
      {"lost messages", &Faults::reset_connections},
      {"hung disk", &Faults::hang_disk},
      {"dead namespace", &Faults::fail_namespace},
      {"failed sync", &Faults::fail_sync},
      {"restart", &Faults::restart_gateway},
      {"bit rot", &Faults::rot},
      {"old image", &Faults::restore_old_image},
      {"dead drive", &Faults::destroy_drive},
      {"drain", &Faults::drain_for_a_while},
      {"lost folder", &Faults::lose_data_folder},
      {"hidden tail", &Faults::hide_journals_tail},
      {"old folder", &Faults::restore_old_folder},
  };
  for (const std::string& name : names) {
    const Kind* kind = std::ranges::find(kAll, name, &Kind::name);
    if (kind == std::end(kAll)) throw std::invalid_argument("there is no fault named " + name);
    kinds_.push_back(*kind);
  }
  while (kinds_.empty()) std::ranges::copy_if(kAll, std::back_inserter(kinds_), [](Kind) { return one_in(3); });
}

bool Faults::includes(std::string_view name) const { return std::ranges::count(kinds_, name, &Kind::name) > 0; }

void Faults::strike() {
  auto& machines = cluster_.machines;
  const size_t first_client = 1 + cluster_.targets.size();
  Machine& machine = one_in(4)   ? cluster_.gateway
                     : one_in(3) ? *one_of(cluster_.targets)
                                 : machines[first_client + random_below(machines.size() - first_client)];
  if (machine.process() != nullptr) run_for_steps(*machine.process(), random_below(100), 1s);
  if (machine.process() == nullptr) return;
  const Kind kind = one_of(kinds_);
  trace(fmt::format("FAULT: {}, at {}", kind.name, machine.name));
  count(std::string("fault: ") + kind.name);
  (this->*kind.strike)(machine);
}

Time Faults::how_long() {
  const Time lease = cluster_.settings.lease;
  const Time time = one_in(3) ? random_time(0s, lease) : random_time(lease, one_in(5) ? 12 * lease : 4 * lease);
  all_over_at_ = std::max(all_over_at_, now() + time);
  trace(fmt::format("for {} ms", time / 1ms));
  return time;
}

Machine* Faults::fragile_target() {
  return cluster_.parity == 0 ? nullptr : cluster_.targets[random_below(cluster_.parity)];
}

void Faults::kill(Machine& machine) { machine.kill(how_long() / 4, false); }
void Faults::cut_power(Machine& machine) { machine.kill(how_long() / 4, true); }

void Faults::cut_all_power(Machine&) {
  if (!one_in(3)) return;
  for (Machine& machine : cluster_.machines) machine.kill(how_long() / 8, true);
}

void Faults::pause_process(Machine& machine) { pause(*machine.process(), how_long()); }
void Faults::delay_thread(Machine& machine) { delay_next_step(*machine.process(), how_long()); }

void Faults::hold_link(Machine& machine) {
  const uint8_t other = one_in(3) ? cluster_.gateway.number : one_of(cluster_.targets)->number;
  one_in(3) ? hold_traffic(other, machine.number, how_long()) : hold_traffic(machine.number, other, how_long());
}

void Faults::isolate(Machine& machine) {
  const Time time = how_long();
  for (const Machine& other : cluster_.machines) {
    hold_traffic(machine.number, other.number, time);
    hold_traffic(other.number, machine.number, time);
  }
}

void Faults::hold_connection(Machine& machine) { hold_one_connection(machine.number, how_long()); }

void Faults::reset_connections(Machine& machine) {
  for (const Machine& other : cluster_.machines) {
    if (one_in(2)) cut_connections(machine.number, other.number);
  }
}

void Faults::hang_disk(Machine& machine) { machine.process()->disk_hangs_until = now() + how_long(); }

void Faults::fail_namespace(Machine&) {
  if (Process* process = one_of(cluster_.targets)->process()) process->disk_fails_until = now() + how_long();
}

void Faults::fail_sync(Machine& machine) {
  Process* process = machine.process();
  process->fails_next_sync = true;
  operate([&machine, process, time = how_long() / 2](const Client&) {
    sleep_for(time);
    if (machine.process() == process) machine.kill(100ms, false);
  });
}

void Faults::restart_gateway(Machine&) {
  if (cluster_.is_serving() && one_in(2)) cluster_.stop_gateway(false);
}

void Faults::rot(Machine&) {
  const Machine* target = fragile_target();
  const auto block = target == nullptr ? std::nullopt : cluster_.watch.choose_live_block(Cluster::device_file(*target));
  if (!block) return;
  std::fstream file(Cluster::device_file(*target), std::ios::in | std::ios::out | std::ios::binary);
  const auto offset = static_cast<std::streamoff>(*block + random_below(4096));
  const int byte = file.seekg(offset).get();
  file.seekp(offset).put(static_cast<char>(byte ^ (1 << random_below(8))));
}

void Faults::restore_old_image(Machine&) {
  Machine* target = fragile_target();
  if (target == nullptr || destroyed_.contains(target->number) || !imaged_.insert(target->number).second) return;
  const std::filesystem::path image = target->folder.string() + ".img";
  {
    const Instant instant;
    std::filesystem::copy_file(Cluster::device_file(*target), image);
  }
  operate([this, target, image, age = how_long(), down_for = how_long() / 4](const Client&) {
    sleep_for(age);
    imaged_.erase(target->number);
    if (destroyed_.contains(target->number)) return;
    trace(target->name + " goes back to its old image");
    target->kill(down_for, false);
    std::filesystem::rename(image, Cluster::device_file(*target));
  });
}

void Faults::destroy_drive(Machine&) {
  Machine* target = fragile_target();
  if (target == nullptr || !destroyed_.insert(target->number).second) return;
  const uint32_t device = device_number_of(Cluster::device_file(*target));
  target->kill(how_long(), false);
  Cluster::make_blank(*target);
  cluster_.destroyed_devices.insert(layout::DeviceId{device});
  operate([target, device](const Client& client) {
    const auto devices = client.status().devices;
    const auto old = std::ranges::find(devices, device, &DeviceStatus::id);
    if (old == devices.end()) return;
    // An earlier try may have had its answer lost.
    if (!old->paths.empty()) client.add_device({{Cluster::url_of(*target)}, device});
    for (const Quarantined& held : client.list_quarantine()) {
      if (held.device == device) client.release_quarantine({held.reservation, device, true, true});
    }
    client.change_device(device, DeviceAction::forget);
    count("drive replaced");
  });
}

void Faults::drain_for_a_while(Machine&) {
  Machine& target = *cluster_.targets.back();
  if (cluster_.parity == 0 || commands_under_way_ > 0) return;
  const uint32_t device = device_number_of(Cluster::device_file(target));
  operate([device, time = how_long(), has_begun = false](const Client& client) mutable {
    if (!std::exchange(has_begun, true)) client.change_device(device, DeviceAction::drain);
    sleep_for(time);
    client.change_device(device, DeviceAction::undrain);
  });
}

// Sometimes with a JBOF, which the redundancy covers.
void Faults::lose_data_folder(Machine& machine) {
  cluster_.replace_data_folder(how_long() / 4);
  if (one_in(3)) destroy_drive(machine);
}

// The only target that is up when the data folder is lost is one that has missed the last changes.
void Faults::hide_journals_tail(Machine&) {
  if (commands_under_way_ > 0) return;
  Machine* behind = one_of(cluster_.targets);
  behind->kill(kNever, false);
  operate([this, behind, age = how_long() / 2, down_for = 2s + how_long() / 4](const Client&) {
    sleep_for(age);
    trace("only " + behind->name + " is up, and the data folder is lost");
    for (Machine* target : cluster_.targets) target->kill(down_for, false);
    behind->start();
    cluster_.replace_data_folder(100ms);
  });
}

void Faults::restore_old_folder(Machine&) {
  if (!cluster_.is_serving() || std::exchange(has_folder_copy_, true)) return;
  const std::filesystem::path copy = fmt::format("{}-{}", cluster_.gateway.folder.string(), steps());
  {
    const Instant instant;
    std::filesystem::copy(cluster_.gateway.folder, copy);
  }
  operate([this, copy, age = how_long(), down_for = how_long() / 4](const Client&) {
    sleep_for(age);
    trace("the data folder goes back to its old copy");
    has_folder_copy_ = false;
    cluster_.replace_data_folder(down_for, copy);
  });
}

void Faults::operate(std::function<void(const Client&)> command) {
  ++commands_under_way_;
  start_process("operator", 0, [this, command = std::move(command)] {
    const Client client(cluster_.client_config(Path::gateway));
    for (;; sleep_for(2s)) {
      try {
        command(client);
        break;
      } catch (const Error& error) {
        trace(error.what());
      }
    }
    --commands_under_way_;
  });
}

}  // namespace crowfly::simulation
