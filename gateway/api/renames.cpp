#include "gateway/api/renames.h"

#include <algorithm>

#include "gateway/api/authorise.h"
#include "gateway/api/authority.h"
#include "gateway/api/conditions.h"
#include "gateway/api/encryption.h"
#include "gateway/api/honoured.h"
#include "layout/binary.h"

namespace crowfly::gateway::api {
namespace {

constexpr size_t kMaxTokenBytes = 64;
constexpr const char* kSourcePrefix = "x-amz-rename-source-";

void check_token(const std::string& token) {
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (token.size() <= kMaxTokenBytes && std::ranges::all_of(token, is_visible)) return;
  throw Error(Code::invalid_argument, "A client token is at most 64 characters of ASCII, without spaces.");
}

void require_once(std::set<std::string_view>& seen, const std::string& key) {
  check_key(key);
  if (!seen.insert(key).second)
    throw invalid_argument("Key", key, "A key may be the source of only one rename, and the destination of only one.");
}

// Whoever may not list a key does not learn whether it is there.
Error absence_of(Call& call, const std::string& key, access::Action action) {
  return may_list(call, *call.rules, key) ? no_such_key(key) : denial(call, call.rules.get(), {action, key});
}

void authorise_rename(Call& call, const Rename& rename, const Metadata& kept) {
  Fields of_copy = rename.headers;
  of_copy.emplace_back("x-amz-copy-source", call.rules->name + '/' + sigv4::encode_path(rename.source));
  require_copy(call, rename.source, rename.key, kept, std::move(of_copy));
  Fields of_delete;
  if (const auto etag = find(rename.headers, "x-amz-rename-source-if-match")) of_delete.emplace_back("if-match", *etag);
  require(call, *call.rules,
          {.action = "DeleteObject", .key = rename.source, .headers = &of_delete, .existing_tags = &kept.tags});
  if (kept.encryption.kind == Encryption::Kind::customer) require_customer_keys_allowed(call);
}

void check_rename(Call& call, const Rename& rename, const Object* source, const Object* replaced) {
  const Fields& headers = rename.headers;
  if (source == nullptr) {
    require(call, *call.rules, {"GetObject", rename.source});
    throw absence_of(call, rename.source, "GetObject");
  }
  authorise_rename(call, rename, source->metadata);
  auto unmet = check_read_conditions(headers, kSourcePrefix, source->summary);
  if (unmet) throw precondition_failed(*unmet);
  if (write_condition_in(headers).etag_in && replaced == nullptr) throw absence_of(call, rename.key, "PutObject");
  if (replaced != nullptr) {
    unmet = check_read_conditions(headers, "", replaced->summary);
  } else if (find(headers, "if-modified-since")) {
    unmet = "If-Modified-Since";
  }
  if (unmet) throw precondition_failed(*unmet);
}

}  // namespace

Task<std::vector<Renamed>> rename_all(Call& call, std::vector<Rename> renames, std::string token) {
  check_token(token);
  Renames work;
  work.bucket = call.rules->name;
  // Not by access key, since a client may get new temporary keys between two attempts.
  if (!token.empty()) work.token = (call.caller ? call.caller->account.number : "") + ' ' + token;
  std::set<std::string_view> sources;
  std::set<std::string_view> keys;
  layout::BinaryWriter parameters;
  for (const Rename& rename : renames) {
    require_once(sources, rename.source);
    require_once(keys, rename.key);
    work.moves.push_back({rename.source, rename.key});
    parameters.string(rename.source);
    parameters.string(rename.key);
    for (const std::string_view name : kRenameConditions.honoured)
      parameters.string(find(rename.headers, name).value_or(""));
  }
  work.parameters = parameters.take();
  work.check = [&](size_t index, const Object* source, const Object* replaced) {
    check_rename(call, renames[index], source, replaced);
  };
  auto renamed = call.authority.catalog.objects.rename_objects(std::move(work));
  co_return co_await renamed;
}

}  // namespace crowfly::gateway::api
