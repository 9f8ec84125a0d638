// The command lines of the commands in tenancy.h.

#include "sdk/cli/arguments.h"
#include "sdk/cli/tenancy.h"

namespace crowfly::cli {
namespace {

using protocol::kUnlimited;

// A number with a unit, or `word` for no limit.
CLI::Validator limit_in(const CLI::Validator& units, const std::string& word) {
  return {[units, word](std::string& text) -> std::string {
            if (text == word)
              text = std::to_string(kUnlimited);
            else if (text.find('-') != text.npos)
              return "must not be negative";
            else if (std::string problem = units(text); !problem.empty())
              return problem;
            return CLI::Range(uint64_t{0}, kUnlimited)(text);
          },
          ""};
}

CLI::Validator milliseconds() {
  const std::map<std::string, uint64_t> units{
      {"ms", 1}, {"s", 1'000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}};
  return CLI::AsNumberWithUnit(units, CLI::AsNumberWithUnit::UNIT_REQUIRED);
}

void add_quota_options(CLI::App& command, std::optional<uint64_t>& bytes, std::optional<uint64_t>& objects) {
  command.add_option("--quota", bytes, "The most bytes, such as 10GiB, or none")
      ->type_name("BYTES")
      ->transform(limit_in(CLI::AsSizeValue(true), "none"));
  command.add_option("--max-objects", objects, "The most objects, or none")
      ->type_name("N")
      ->transform(limit_in(CLI::Validator(), "none"));
}

void define_tenants(CLI::App& admin, const AddCommand& add) {
  CLI::App& group = *admin.add_subcommand("tenant", "Manage tenants and subtenants")->require_subcommand(1);
  const auto change = std::make_shared<protocol::TenantChange>();
  for (const auto& [verb, purpose] : {std::pair("create", "Make one"), std::pair("set", "Change one")}) {
    CLI::App& command = *add(group, verb, purpose, [change, verb = verb](const Client& client, Console& console) {
      change_tenant(client, console, verb, *change);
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
      [change](const Client& client, Console& console) { list_tenants(client, console, change->name); })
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
        ->check(CLI::IsMember({"none", "read", "write"}));
    // Not bound to the field, which CLI11 would set to false for every other command.
    command->add_flag_callback(
        "--admin", [change] { change->admin = true; }, "It manages its tenant's keys and subtenants");
    const auto read_policy = [change](const std::string& file) {
      change->policy = small_file("--policy", file);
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
  add(group, "list", "Show them, without secrets", [change](const Client& client, Console& console) {
    list_keys(client, console, change->tenant);
  })->add_option("--tenant", change->tenant, "Only this tenant's and its subtenants'");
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

  const auto tenant = std::make_shared<std::string>();
  add(admin, "usage", "Show each bucket's usage and quotas", [tenant](const Client& client, Console& console) {
    list_usage(client, console, *tenant);
  })->add_option("--tenant", *tenant, "Only this tenant's and its subtenants'");

  const auto last = std::make_shared<uint32_t>(100);
  add(admin, "audit", "Show the latest changes by admins, and denials",
      [last](const Client& client, Console& console) { show_audit_log(client, console, *last); })
      ->add_option("--last", *last, "So many")
      ->check(CLI::Range(1, 10'000).description(""))
      ->capture_default_str();
}

}  // namespace crowfly::cli
