#include "sdk/cli/tenancy.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "protocol/codec.h"
#include "sdk/cli/format.h"
#include "sdk/cli/location.h"

namespace crowfly::cli {
namespace {

using protocol::kUnlimited;
using Row = std::vector<std::string>;

template <class Reply, class Request>
Reply ask(const Client& client, std::string_view route, const Request& request, bool is_a_change) {
  return protocol::decode<Reply>(client.administer(route, protocol::encode(request), is_a_change));
}

template <class Entry>
std::vector<Entry> list_all(const Client& client, std::string_view route, const std::string& tenant) {
  std::vector<Entry> all;
  for (protocol::PageRequest request{tenant};;) {
    auto page = ask<protocol::Page<Entry>>(client, route, request, /*is_a_change=*/false);
    std::ranges::move(page.entries, std::back_inserter(all));
    if (page.next.empty()) return all;
    request.after = page.next;
  }
}

std::string bytes_used(const protocol::Usage& usage) {
  return size_text(usage.bytes) + (usage.quota_bytes == kUnlimited ? "" : " of " + size_text(usage.quota_bytes));
}

std::string objects_used(const protocol::Usage& usage) {
  return std::to_string(usage.objects) +
         (usage.quota_objects == kUnlimited ? "" : " of " + std::to_string(usage.quota_objects));
}

std::string expiry_of(const protocol::Key& key) {
  return key.expires_ms == kUnlimited ? "never" : local_time(Time(std::chrono::milliseconds(key.expires_ms)));
}

// Each kind's headings, and then its row.
std::pair<Row, Row> columns(const protocol::Tenant& one) {
  return {
      {"TENANT", "ACCOUNT", "PRIORITY", "POOL", "BYTES", "OBJECTS"},
      {one.name, one.account, std::to_string(one.priority), one.pool, bytes_used(one.usage), objects_used(one.usage)}};
}

std::pair<Row, Row> columns(const protocol::Key& one) {
  const char* rights = one.admin ? "admin" : one.policy.empty() ? "all" : "policy";
  return {{"ACCESS KEY", "TENANT", "RIGHTS", "DIRECT", "EXPIRES", "NOTE"},
          {one.access_key, one.tenant, rights, one.direct, expiry_of(one), one.note}};
}

std::pair<Row, Row> columns(const protocol::BucketUsage& one) {
  return {{"BUCKET", "TENANT", "POOL", "BYTES", "OBJECTS"},
          {one.bucket, one.tenant, one.pool, bytes_used(one.usage), objects_used(one.usage)}};
}

std::pair<Row, Row> columns(const protocol::PoolStatus& one) {
  return {{"POOL", "DEVICES", "REDUNDANCY", "USABLE", "JBOFS"},
          {one.name, std::to_string(one.devices), one.scheme, size_text(one.usable_bytes),
           fmt::format("{}", fmt::join(one.jbofs, " "))}};
}

// A table, or an object of JSON for each.
template <class Entry>
void show(Console& console, const std::vector<Entry>& entries) {
  std::vector<Row> rows{columns(Entry()).first};
  for (const Entry& entry : entries) rows.push_back(columns(entry).second);
  const std::vector<std::string> lines = table(rows);
  for (size_t index = 0; index < entries.size(); ++index) {
    console.answer(index == 0 ? Row{lines[0], lines[1]} : Row{lines[index + 1]},
                   Record::parse(protocol::encode(entries[index])));
  }
}

}  // namespace

void change_tenant(const Client& client, Console& console, const std::string& verb,
                   const protocol::TenantChange& change) {
  show(console, std::vector{ask<protocol::Tenant>(client, verb + "-tenant", change, /*is_a_change=*/true)});
}

void delete_tenant(const Client& client, Console& console, const std::string& name) {
  client.administer("delete-tenant", protocol::encode(protocol::TenantChange{name}), /*is_a_change=*/true);
  console.report("deleted the tenant " + name + " and its keys", Record().text("name", name));
}

void list_tenants(const Client& client, Console& console, const std::string& tenant) {
  show(console, list_all<protocol::Tenant>(client, "tenants", tenant));
}

void change_key(const Client& client, Console& console, const std::string& verb, const protocol::KeyChange& change) {
  const auto key = ask<protocol::Key>(client, verb + "-key", change, /*is_a_change=*/true);
  const Record record = Record::parse(protocol::encode(key));
  if (verb == "delete") {
    console.report("deleted the key " + key.access_key + " of " + key.tenant, record);
    if (key.direct != "none")
      console.warn(
          "it had direct access: a host that held it can reach the pool's devices until their targets refuse it");
  } else if (key.secret_key.empty()) {
    show(console, std::vector{key});
  } else {
    console.answer({"AWS_ACCESS_KEY_ID=" + key.access_key, "AWS_SECRET_ACCESS_KEY=" + key.secret_key}, record);
  }
}

void list_keys(const Client& client, Console& console, const std::string& tenant) {
  show(console, list_all<protocol::Key>(client, "keys", tenant));
}

void set_quota(const Client& client, Console& console, protocol::QuotaChange change) {
  change.bucket = Location::parse_bucket(change.bucket).bucket;
  show(console, std::vector{ask<protocol::BucketUsage>(client, "set-quota", change, /*is_a_change=*/false)});
}

void list_usage(const Client& client, Console& console, const std::string& tenant) {
  show(console, list_all<protocol::BucketUsage>(client, "usage", tenant));
}

void manage_pools(const Client& client, Console& console, std::string_view route, const protocol::PoolChange& change) {
  const auto pools = ask<protocol::Page<protocol::PoolStatus>>(client, route, change, route != "pools").entries;
  show(console, pools);
  for (const protocol::PoolStatus& pool : pools) {
    if (pool.usable_bytes == 0)
      console.warn("the pool " + pool.name +
                   " has too few devices to take objects; admin status shows the JBOFs' names");
  }
}

void show_audit_log(const Client& client, Console& console, uint32_t last) {
  const auto page =
      ask<protocol::Page<std::string>>(client, "audit", protocol::AuditRequest{last}, /*is_a_change=*/false);
  for (const std::string& line : page.entries) {
    const auto entry = nlohmann::json::parse(line);
    const auto field = [&entry](const char* name) { return entry.value(name, "-"); };
    console.answer({fmt::format("{} {} {} {} {} {} {} {} {} {}", field("time"), field("event"),
                                entry.value("status", 0), field("code"), field("source"), field("tenant"),
                                field("access_key"), field("operation"), field("path"), field("detail"))},
                   Record::parse(line));
  }
}

}  // namespace crowfly::cli
