#include "sdk/python/native/client.h"

#include <nanobind/stl/string.h>

#include "sdk/python/native/bindings.h"

namespace crowfly::python {
namespace {

constexpr size_t kMaxWaitingLogs = 256;

template <auto field>
void def_timeout(nb::class_<Config>& type, const char* name) {
  type.def_prop_rw(
      name, [](const Config& config) { return (config.*field).count(); },
      [](Config& config, int64_t count) { config.*field = std::decay_t<decltype(config.*field)>(count); });
}

void bind_config(nb::module_& module) {
  nb::enum_<Path>(module, "Path")
      .value("auto", Path::automatic)
      .value("direct", Path::direct)
      .value("gateway", Path::gateway);
  nb::enum_<Consistency>(module, "Consistency")
      .value("strong", Consistency::strong)
      .value("cached", Consistency::cached);
  nb::class_<Config> type(module, "Config");
  type.def(nb::init<>())
      .def_static("from_environment", &Config::from_environment)
      .def_rw("endpoint", &Config::endpoint)
      .def_rw("region", &Config::region)
      .def_rw("ca_bundle", &Config::ca_bundle)
      .def_rw("verify_tls", &Config::verify_tls)
      .def_rw("path", &Config::path)
      .def_rw("consistency", &Config::consistency)
      .def_rw("max_attempts", &Config::max_attempts)
      .def_rw("engine_threads", &Config::engine_threads)
      .def_rw("use_attached", &Config::use_attached)
      .def_rw("prefetch_bytes", &Config::prefetch_bytes)
      .def_rw("sidecar_socket", &Config::sidecar_socket)
      .def_rw("host_nqn", &Config::host_nqn);
  def_timeout<&Config::connect_timeout>(type, "connect_timeout_ms");
  def_timeout<&Config::stall_timeout>(type, "stall_timeout_ms");
  def_timeout<&Config::hedge_after>(type, "hedge_after_ms");
  def_timeout<&Config::restart_wait>(type, "restart_wait_ms");
  def_timeout<&Config::busy_poll>(type, "busy_poll_us");
}

void construct(NativeClient* client, Config config, bool is_given_keys) {
  const auto mailbox = std::make_shared<Mailbox>();
  if (is_given_keys) {
    config.credentials_provider = [mailbox] {
      const std::lock_guard lock(mailbox->mutex);
      return mailbox->credentials;
    };
  }
  config.log = [mailbox](LogLevel level, std::string_view message) {
    const std::lock_guard lock(mailbox->mutex);
    // Warnings are few, since each is given once.
    if (level == LogLevel::warning || mailbox->logs.size() < kMaxWaitingLogs)
      mailbox->logs.emplace_back(level, message);
    mailbox->has_logs = true;
  };
  Owned sdk(std::make_unique<Client>(std::move(config)));
  new (client) NativeClient{mailbox, std::move(sdk)};
}

void set_credentials(NativeClient& client, std::string access_key, std::string secret_key, std::string token) {
  if (client.sdk.is_inherited()) throw_inherited();
  const std::lock_guard lock(client.mailbox->mutex);
  client.mailbox->credentials = {std::move(access_key), std::move(secret_key), std::move(token)};
}

nb::list take_logs(NativeClient& client) {
  nb::list taken;
  if (client.sdk.is_inherited() || !client.mailbox->has_logs.exchange(false)) return taken;
  std::unique_lock lock(client.mailbox->mutex);
  const auto logs = std::exchange(client.mailbox->logs, {});
  lock.unlock();
  for (const auto& [level, message] : logs) {
    const char* name = level == LogLevel::warning ? "WARNING" : level == LogLevel::info ? "INFO" : "DEBUG";
    taken.append(nb::make_tuple(name, lenient_text(message)));
  }
  return taken;
}

bool is_crowfly(NativeClient& client) {
  const std::stop_source stop;
  bool answer = false;
  run_blocking(stop, [&, &sdk = *client.sdk] { answer = sdk.is_crowfly(stop.get_token()); });
  return answer;
}

nb::tuple stats(NativeClient& client) {
  const Stats all = client.sdk->stats();
  nb::dict totals;
  totals["direct_read_bytes"] = all.direct_read_bytes;
  totals["direct_write_bytes"] = all.direct_write_bytes;
  totals["gateway_read_bytes"] = all.gateway_read_bytes;
  totals["gateway_write_bytes"] = all.gateway_write_bytes;
  totals["rdma_bytes"] = all.rdma_bytes;
  totals["tcp_bytes"] = all.tcp_bytes;
  totals["recovered_bytes"] = all.recovered_bytes;
  totals["steered_bytes"] = all.steered_bytes;
  totals["hedged_bytes"] = all.hedged_bytes;
  totals["kernel_bytes"] = all.kernel_bytes;
  totals["sidecar_bytes"] = all.sidecar_bytes;
  totals["requests"] = all.requests;
  totals["retries"] = all.retries;
  totals["layouts_fetched"] = all.layouts_fetched;
  totals["layouts_reused"] = all.layouts_reused;
  totals["renewals"] = all.renewals;
  totals["holds"] = all.holds;
  nb::list fallbacks;
  for (const auto& [reason, detail, count] : all.fallbacks) {
    fallbacks.append(nb::make_tuple(reason, lenient_text(detail), count));
  }
  return nb::make_tuple(totals, fallbacks);
}

}  // namespace

void bind_client(nb::module_& module) {
  bind_config(module);
  nb::class_<NativeClient>(module, "Client")
      .def("__init__", construct)
      .def("set_credentials", set_credentials)
      .def("take_logs", take_logs)
      .def("forget", [](NativeClient& client, const std::string& bucket,
                        const std::string& key) { client.sdk->forget(bucket, key); })
      .def("is_crowfly", is_crowfly)
      .def("stats", stats);
}

}  // namespace crowfly::python
