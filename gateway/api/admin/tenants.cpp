// The routes for tenants, their quotas, their caches and their audit log (docs/reference/protocol.md).

#include "gateway/api/admin/administration.h"
#include "gateway/api/admin/handlers.h"
#include "platform/async/thread.h"

namespace crowfly::gateway::api {
namespace {

protocol::Tenant shown_tenant(const TenantRecord& tenant) {
  const access::Account account = access::account_of(tenant);
  return {tenant.name, account.number, account.canonical_id, tenant.priority, tenant.pool_name, tenant.usage};
}

// Its own quota and priority are not an admin's to set, nor is anyone's pool.
Task<protocol::TenantChange> receive_change(Call& call) {
  auto change = co_await receive<protocol::TenantChange>(call);
  check_name("name", change.name);
  if (call.caller->role != access::Role::root && change.name == call.caller->account.name)
    throw Error(Code::access_denied, "Access Denied: only whoever is above a tenant can change it, not its own admin.");
  const size_t slash = change.name.rfind('/');
  require_manager_of(call, slash == change.name.npos ? "" : change.name.substr(0, slash));
  if (change.pool && call.caller->role != access::Role::root)
    throw Error(Code::access_denied, "Access Denied: choosing a pool needs the root key.");
  if (change.priority && (*change.priority == 0 || *change.priority > protocol::kMostPriority)) {
    throw Error(Code::invalid_argument, "A priority is from 1 to 64.");
  }
  co_return change;
}

// What was granted to a tenant that has been deleted must not pass to a new one of its name.
void require_no_grant_to(const std::string& tenant, std::string_view bucket, std::string_view json) {
  // Most are passed over unparsed: only an escape could spell the name another way.
  if (json.find(tenant) == json.npos && json.find('\\') == json.npos) return;
  access::Policy policy;
  try {
    policy = access::Policy::for_bucket(json, bucket);
  } catch (const Error&) {
    return;  // It denies everything.
  }
  for (const access::Policy::Statement& statement : policy.statements()) {
    const auto is_it = [&](const auto& one) { return one.account == tenant && one.access_key.empty(); };
    const bool favours = !statement.denies || statement.is_for_other_principals;
    if (!favours || std::ranges::none_of(statement.principals, is_it)) continue;
    throw Error(Code::entity_already_exists, "The policy of the bucket " + std::string(bucket) +
                                                 " still grants access to an earlier tenant " + tenant +
                                                 ". Take that name out of it, or choose another.");
  }
}

}  // namespace

Task<> list_tenants(Call& call, const AdminServices& services) {
  const auto request = co_await receive<protocol::PageRequest>(call);
  auto listed = services.catalog.access.list_tenants(range_for(call, request.tenant), request.after,
                                                     protocol::kMaxPageEntries + 1);
  const std::vector<TenantRecord> records = co_await listed;
  std::vector<protocol::Tenant> tenants;
  std::ranges::transform(records, std::back_inserter(tenants), shown_tenant);
  respond_with_page(call, std::move(tenants), &protocol::Tenant::name);
}

Task<> create_tenant(Call& call, const AdminServices& services) {
  auto change = co_await receive_change(call);
  check_new_name(std::string_view(change.name).substr(change.name.rfind('/') + 1), "tenant");
  auto created = services.catalog.access.create_tenant(change, std::bind_front(require_no_grant_to, change.name));
  const TenantRecord tenant = co_await created;
  respond(call, shown_tenant(tenant));
}

Task<> set_tenant(Call& call, const AdminServices& services) {
  auto change = co_await receive_change(call);
  const TenantRecord tenant = co_await services.catalog.access.change_tenant(std::move(change));
  respond(call, shown_tenant(tenant));
}

Task<> delete_tenant(Call& call, const AdminServices& services) {
  const auto change = co_await receive_change(call);
  const std::vector<std::string> keys = co_await services.catalog.access.delete_tenant(change.name);
  for (const std::string& key : keys)
    services.host_names.limit_key(key, protocol::DirectAccess::none, {}, /*replaces=*/true);
  call.respond({204});
}

Task<> list_usage(Call& call, const AdminServices& services) {
  const auto request = co_await receive<protocol::PageRequest>(call);
  auto listed =
      services.catalog.access.list_usage(range_for(call, request.tenant), request.after, protocol::kMaxPageEntries + 1);
  auto buckets = co_await listed;
  respond_with_page(call, std::move(buckets), &protocol::BucketUsage::bucket);
}

Task<> set_quota(Call& call, const AdminServices& services) {
  auto change = co_await receive<protocol::QuotaChange>(call);
  check_name("bucket", change.bucket);
  call.only_reads = !change.quota_bytes && !change.quota_objects;
  const auto bucket = co_await services.directory.bucket(change.bucket);
  require_manager_of(call, bucket->owner.name);
  auto usage = co_await services.catalog.access.set_quota(bucket->name, std::move(change));
  respond(call, usage);
}

Task<> set_cache(Call& call, const AdminServices& services) {
  const auto change = co_await receive<protocol::CacheChange>(call);
  check_name("bucket", change.bucket);
  call.only_reads = !change.size_bytes;
  const auto bucket = co_await services.directory.bucket(change.bucket);
  require_manager_of(call, bucket->owner.name);
  const uint64_t bytes = change.size_bytes.value_or(protocol::kUnlimited);
  if (bytes == 0 || bytes > protocol::kUnlimited)
    throw Error(Code::invalid_argument,
                "A cache's size is at least 1 byte, and under 8 EiB. To make it an ordinary bucket, give --size off.");
  auto done = change.size_bytes
                  ? services.catalog.caches.set_size(bucket->name, bytes == protocol::kUnlimited ? 0 : bytes)
                  : services.catalog.access.set_quota(bucket->name, protocol::QuotaChange());
  auto usage = co_await done;
  respond(call, usage);
}

Task<> read_audit_log(Call& call, const AdminServices& services) {
  constexpr uint32_t kMaxLines = 10'000;
  const auto request = co_await receive<protocol::AuditRequest>(call);
  if (request.last == 0 || request.last > kMaxLines) throw Error(Code::invalid_argument, "Ask for 1 to 10,000 lines.");
  protocol::Page<std::string> page;
  auto read = on_another_thread([&] { page.entries = services.audit.last(request.last, *call.caller); });
  co_await read;
  respond(call, page);
}

}  // namespace crowfly::gateway::api
