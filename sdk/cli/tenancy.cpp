// The commands that manage tenants, keys, quotas, caches and pools.

#include "protocol/admin/tenancy.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "platform/text_file.h"
#include "protocol/codec.h"
#include "protocol/priority.h"
#include "sdk/cli/arguments.h"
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
  const std::string cache =
      one.cache_bytes == 0 ? "no" : fmt::format("{}, {} evicted", size_text(one.cache_bytes), one.evictions);
  return {{"BUCKET", "TENANT", "POOL", "BYTES", "OBJECTS", "CACHE"},
          {one.bucket, one.tenant, one.pool, bytes_used(one.usage), objects_used(one.usage), cache}};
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

// Shows every page of a listing. The action keeps `tenant` alive.
template <class Entry>
Action listing(const char* route, const std::shared_ptr<const std::string>& tenant) {
  return [route, tenant](const Client& client, Console& console) {
    std::vector<Entry> all;
    protocol::PageRequest request{*tenant};
    do {
      auto page = ask<protocol::Page<Entry>>(client, route, request, /*is_a_change=*/false);
      std::ranges::move(page.entries, std::back_inserter(all));
      request.after = page.next;
    } while (!request.after.empty());
    show(console, all);
  };
}

void delete_tenant(const Client& client, Console& console, const std::string& name) {
  client.administer("delete-tenant", protocol::encode(protocol::TenantChange{name}), /*is_a_change=*/true);
  console.report("deleted the tenant " + name + " and its keys", Record().text("name", name));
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

void set_quota(const Client& client, Console& console, protocol::QuotaChange change) {
  change.bucket = Location::parse_bucket(change.bucket).bucket;
  show(console, std::vector{ask<protocol::BucketUsage>(client, "set-quota", change, /*is_a_change=*/false)});
}

void set_cache(const Client& client, Console& console, protocol::CacheChange change) {
  change.bucket = Location::parse_bucket(change.bucket).bucket;
  show(console, std::vector{ask<protocol::BucketUsage>(client, "set-cache", change, /*is_a_change=*/false)});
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

// A number with a unit, or `word` for no limit.
CLI::Validator limit_in(const CLI::Validator& units, const std::string& word) {
  return {[units, word](std::string& text) -> std::string {
            if (platform::lower_case(text) == word)
              text = std::to_string(kUnlimited);
            else if (text.find('-') != text.npos)
              return "must not be negative";
            else if (std::string problem = units(text); !problem.empty())
              return problem + "; or give " + word;
            return CLI::Range(uint64_t{0}, kUnlimited)(text);
          },
          ""};
}

CLI::Validator milliseconds() { return time_count(std::chrono::milliseconds(1), {}); }

void add_quota_options(CLI::App& command, std::optional<uint64_t>& bytes, std::optional<uint64_t>& objects) {
  command.add_option("--quota", bytes, "The most bytes, such as 10GiB, or none")
      ->type_name("BYTES")
      ->transform(limit_in(byte_count(), "none"));
  command.add_option("--max-objects", objects, "The most objects, or none")
      ->type_name("N")
      ->transform(limit_in(CLI::Validator(), "none"));
}

void define_tenants(CLI::App& admin, const AddCommand& add) {
  CLI::App& group = *admin.add_subcommand("tenant", "Manage tenants and subtenants")->require_subcommand(1);
  const auto change = std::make_shared<protocol::TenantChange>();
  for (const auto& [verb, purpose] : {std::pair("create", "Make one"), std::pair("set", "Change one")}) {
    CLI::App& command = *add(group, verb, purpose, [change, verb = verb](const Client& client, Console& console) {
      show(console,
           std::vector{ask<protocol::Tenant>(client, std::string(verb) + "-tenant", *change, /*is_a_change=*/true)});
    });
    command.add_option("name", change->name, "NAME, or PARENT/NAME for a subtenant")->required();
    add_quota_options(command, change->quota_bytes, change->quota_objects);
    const auto set_priority = [change](const std::string& text) {
      try {
        change->priority = protocol::parse_priority(text);
      } catch (const std::invalid_argument& error) {
        throw CLI::ValidationError("--priority", error.what());
      }
    };
    command.add_option_function<std::string>("--priority", set_priority,
                                             "high (48), medium (16, at first), low (4), or 1 to 64");
    command.add_option("--pool", change->pool, "Where its buckets go");
  }
  add(group, "delete", "Delete one that has no buckets or subtenants, with its keys",
      [change](const Client& client, Console& console) { delete_tenant(client, console, change->name); })
      ->add_option("name", change->name, "The tenant")
      ->required();
  add(group, "list", "Show each one's usage, quotas, priority and pool",
      listing<protocol::Tenant>("tenants", {change, &change->name}))
      ->alias("show")
      ->add_option("name", change->name, "Only this one and its subtenants");
}

void define_keys(CLI::App& admin, const AddCommand& add) {
  CLI::App& group = *admin.add_subcommand("key", "Manage access keys")->require_subcommand(1);
  const auto change = std::make_shared<protocol::KeyChange>();
  const auto add_verb = [&](const char* verb, const char* purpose) -> CLI::App& {
    CLI::App& command = *add(group, verb, purpose, [change, verb](const Client& client, Console& console) {
      change_key(client, console, verb, *change);
    });
    if (std::string_view(verb) != "create")
      command.add_option("access_key", change->access_key, "The key's id")->required();
    return command;
  };
  CLI::App& create = add_verb("create", "Make one, and show its secret this once");
  CLI::App& set = add_verb("set", "Change one");
  CLI::App& rotate = add_verb("rotate", "Give one a new secret");
  add_verb("delete", "Revoke one").alias("revoke");
  create.add_option("--tenant", change->tenant, "Whose it is")->required();
  for (CLI::App* command : {&create, &set}) {
    command->add_option("--direct", change->direct, "Access to the pool's devices; none at first")
        ->transform(CLI::IsMember({"none", "read", "write"}, CLI::ignore_case));
    // Not bound to the field, which CLI11 would set to false for every other command.
    command->add_flag_callback(
        "--admin", [change] { change->admin = true; }, "It manages its tenant's keys and subtenants");
    const auto read_policy = [change](const std::string& file) {
      try {
        change->policy = platform::text_of_file(file, small_file("--policy", file));
      } catch (const std::invalid_argument& error) {
        throw CLI::ValidationError("--policy", error.what());
      }
      if (change->policy->empty())
        throw CLI::ValidationError("--policy", file + " is empty");  // Which would lift every limit.
    };
    command->add_option_function<std::string>("--policy", read_policy, "All that it may do, in JSON")
        ->type_name("FILE")
        ->transform(path_setting());
    command->add_option("--note", change->note, "What it is for");
  }
  set.add_flag_callback("--no-admin", [change] { change->admin = false; }, "It no longer does")->excludes("--admin");
  set.add_flag_callback("--no-policy", [change] { change->policy = ""; }, "Remove its policy")->excludes("--policy");
  for (CLI::App* command : {&create, &set, &rotate}) {
    command->add_option("--expires", change->expires_in_ms, "After so long, such as 12h or 90d, or never")
        ->type_name("TIME")
        ->transform(limit_in(milliseconds(), "never"));
  }
  rotate.add_option("--grace", change->grace_ms, "Keep the old secret good for so long, such as 1h")
      ->type_name("TIME")
      ->transform(limit_in(milliseconds(), "never"));
  add(group, "list", "Show them, without secrets", listing<protocol::Key>("keys", {change, &change->tenant}))
      ->add_option("--tenant", change->tenant, "Only this tenant's and its subtenants'");
}

void define_pools(CLI::App& admin, const AddCommand& add) {
  CLI::App& group = *admin.add_subcommand("pool", "Give tenants JBOFs of their own")->require_subcommand(1);
  const auto change = std::make_shared<protocol::PoolChange>();
  const auto add_verb = [&](const char* verb, const char* route, const char* purpose) {
    return add(group, verb, purpose, [change, route](const Client& client, Console& console) {
      manage_pools(client, console, route, *change);
    });
  };
  CLI::App* create = add_verb("create", "create-pool", "Make one");
  CLI::App* extend = add_verb("add", "extend-pool", "Move JBOFs that hold no objects into one");
  for (CLI::App* command :
       {create, extend, add_verb("delete", "delete-pool", "Give its JBOFs back to the default pool")}) {
    command->add_option("name", change->name, "The pool")->required();
  }
  for (CLI::App* command : {create, extend}) {
    command->add_option("--jbof", change->jbofs, "As admin status names it, or will; may be repeated")
        ->required()
        ->allow_extra_args(false);
  }
  add_verb("list", "pools", "Show each one's JBOFs and redundancy");
}

}  // namespace

void define_tenancy(CLI::App& admin, const AddCommand& add) {
  define_tenants(admin, add);
  define_keys(admin, add);
  define_pools(admin, add);

  const auto quota = std::make_shared<protocol::QuotaChange>();
  CLI::App& command = *add(admin, "quota", "Show or set a bucket's quotas",
                           [quota](const Client& client, Console& console) { set_quota(client, console, *quota); });
  command.add_option("url", quota->bucket, "s3://BUCKET")->required();
  add_quota_options(command, quota->quota_bytes, quota->quota_objects);

  const auto cache = std::make_shared<protocol::CacheChange>();
  CLI::App& caching = *add(admin, "cache", "Make an empty bucket a cache, which evicts its least recently used objects",
                           [cache](const Client& client, Console& console) { set_cache(client, console, *cache); });
  caching.add_option("url", cache->bucket, "s3://BUCKET")->required();
  caching
      .add_option("--size", cache->size_bytes,
                  "The most that it holds, such as 10TiB; or off. Without it, show the cache")
      ->type_name("BYTES")
      ->transform(limit_in(byte_count(), "off"));

  const auto tenant = std::make_shared<std::string>();
  add(admin, "usage", "Show each bucket's usage and quotas", listing<protocol::BucketUsage>("usage", tenant))
      ->add_option("--tenant", *tenant, "Only this tenant's and its subtenants'");

  const auto last = std::make_shared<uint32_t>(100);
  add(admin, "audit", "Show the latest changes by admins, and denials",
      [last](const Client& client, Console& console) { show_audit_log(client, console, *last); })
      ->add_option("--last", *last, "So many")
      ->check(CLI::Range(1, 10'000).description(""))
      ->capture_default_str();
}

}  // namespace crowfly::cli
