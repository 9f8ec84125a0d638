// The routes for pools (docs/reference/protocol.md).

#include "gateway/api/admin/administration.h"
#include "gateway/api/admin/handlers.h"
#include "platform/text.h"

namespace crowfly::gateway::api {
namespace {

Task<> respond_with_pools(Call& call, const AdminServices& services) {
  protocol::Page<protocol::PoolStatus> page;
  page.entries = co_await services.catalog.cluster.list_pools();
  respond(call, page);
}

Task<> answer_with_pools(Call& call, const AdminServices& services, Future<std::vector<layout::DeviceId>> change) {
  const std::vector<layout::DeviceId> moved = co_await change;
  for (const layout::DeviceId device : moved) services.host_names.revoke_device(device);
  try {
    const ClusterRecord cluster = co_await services.catalog.cluster.cluster();
    services.arenas.learn_of(cluster);
    co_await respond_with_pools(call, services);
  } catch (const Error& error) {
    throw Error(Code::internal_error,
                std::string("The change was made, but the pools cannot be listed: ") + error.what());
  }
}

Task<> fill_pool(Call& call, const AdminServices& services, bool is_new) {
  constexpr size_t kMaxJbofs = 1'000;
  constexpr size_t kMaxJbofNameBytes = 255;
  auto change = co_await receive<protocol::PoolChange>(call);
  check_new_name(change.name, "pool");
  const auto is_name = [](const std::string& jbof) {
    return !jbof.empty() && jbof.size() <= kMaxJbofNameBytes && platform::is_text(jbof);
  };
  if (change.jbofs.size() > kMaxJbofs || !std::ranges::all_of(change.jbofs, is_name)) {
    throw Error(Code::invalid_argument, "Name at most 1,000 JBOFs, each as crowfly admin status shows it.");
  }
  auto filled = services.catalog.cluster.fill_pool(std::move(change), is_new);
  co_await answer_with_pools(call, services, filled);
}

}  // namespace

Task<> list_pools(Call& call, const AdminServices& services) {
  co_await receive<protocol::PageRequest>(call);
  co_await respond_with_pools(call, services);
}

Task<> create_pool(Call& call, const AdminServices& services) { return fill_pool(call, services, /*is_new=*/true); }
Task<> extend_pool(Call& call, const AdminServices& services) { return fill_pool(call, services, /*is_new=*/false); }

Task<> delete_pool(Call& call, const AdminServices& services) {
  const auto change = co_await receive<protocol::PoolChange>(call);
  check_new_name(change.name, "pool");
  auto deleted = services.catalog.cluster.delete_pool(change.name);
  co_await answer_with_pools(call, services, deleted);
}

}  // namespace crowfly::gateway::api
