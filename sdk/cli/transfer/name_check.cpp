#include "sdk/cli/transfer/name_check.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "sdk/client/transfer/local_file.h"

namespace crowfly::cli {
namespace {

std::string probe_name() {
  std::random_device random;
  return fmt::format("crowfly-probe-{:08x}{:08x}", random(), random());
}

// For a/b/c they are a and a/b.
std::vector<std::string> folders_above(const std::string& key) {
  std::vector<std::string> folders;
  for (size_t slash = key.find('/', 1); slash != std::string::npos; slash = key.find('/', slash + 1)) {
    if (key[slash - 1] != '/') folders.push_back(key.substr(0, slash));
  }
  return folders;
}

Error not_kept(const Location& object) {
  return {ErrorKind::service,
          object.url() +
              ": not copied, since the server does not keep an object under exactly this name; rename or "
              "exclude the original",
          "NameNotKept"};
}

}  // namespace

bool is_unclean_path(const std::string& key) {
  const std::string path = '/' + key + (key.ends_with('/') ? "" : "/");
  return std::ranges::any_of(std::initializer_list<const char*>{"//", "/./", "/../", "\\"},
                             [&path](const char* part) { return path.find(part) != std::string::npos; });
}

NameCheck::NameCheck(Client client, Location top, bool is_dry_run, std::stop_token stop)
    : client_(std::move(client)), top_(std::move(top)), is_dry_run_(is_dry_run), stop_(std::move(stop)) {}

// By a probe with the same flaw, since the key itself could land on another copy of this very run.
void NameCheck::check_spelling(const std::string& key) const {
  const Location object{top_.bucket, key};
  if (!is_unclean_path(key) || find_in_listing(client_, object, stop_)) return;
  const std::string last = key.substr(key.rfind('/') + 1);
  if (!lists_probes({key + (last == "." || last == ".." ? "/" : "") + probe_name()})) throw not_kept(object);
}

std::shared_ptr<void> NameCheck::claim(const std::string& key) {
  // Claimed first, so that of two rivals the later finds the earlier either here or on the server.
  std::unique_lock lock(mutex_);
  std::optional<std::string> rival = claimed_rival_of(key);
  claimed_.insert(key);
  lock.unlock();
  std::shared_ptr<void> claim(nullptr, [this, key](void* /*nothing*/) {
    const std::lock_guard held(mutex_);
    claimed_.erase(key);
  });

  const Location object{top_.bucket, key};
  const bool answers = answers_to(key);
  if (answers && find_in_listing(client_, object, stop_)) return claim;
  if (!rival) rival = stored_rival_of(key);
  if (rival && !can_nest()) {
    throw Error(
        ErrorKind::service,
        fmt::format("{}: not copied, since the server cannot list both it and {}; rename or exclude one of them",
                    object.url(), *rival),
        client::kPathConflict);
  }
  // Some servers answer for a folder as if it were an object.
  if (answers && !key.ends_with('/')) throw not_kept(object);
  return claim;
}

bool NameCheck::is_listed(const std::string& key) {
  if (!find_in_listing(client_, {top_.bucket, key}, stop_)) return false;
  const std::lock_guard lock(mutex_);
  last_listed_ = key;
  return true;
}

bool NameCheck::answers_to(const std::string& key) const try {
  client_.head_object({.bucket = top_.bucket, .key = key, .stop = stop_});
  return true;
} catch (const Error& error) {
  // Either the name is refused, or the object has a customer's key.
  if (error.http_status() == 400) return find_in_listing(client_, {top_.bucket, key}, stop_).has_value();
  // The access key may have no rights above the top.
  if (error.http_status() == 404 || (error.http_status() == 403 && !key.starts_with(top_.key))) return false;
  throw;
}

std::vector<std::string> NameCheck::first_keys(const std::string& prefix) const {
  std::vector<std::string> keys;
  try {
    ListResult page = client_.list_objects({.bucket = top_.bucket, .prefix = prefix, .max_keys = 2, .stop = stop_});
    for (ListedObject& object : page.objects) keys.push_back(std::move(object.key));
  } catch (const Error& error) {
    if (error.http_status() != 400) throw;  // Otherwise it can hold no such name.
  }
  return keys;
}

std::optional<std::string> NameCheck::claimed_rival_of(const std::string& key) const {
  for (const std::string& folder : folders_above(key)) {
    if (claimed_.contains(folder)) return folder;
  }
  const auto beneath = claimed_.lower_bound(key + '/');
  if (key.ends_with('/') || beneath == claimed_.end() || !beneath->starts_with(key + '/')) return std::nullopt;
  return *beneath;
}

std::optional<std::string> NameCheck::stored_rival_of(const std::string& key) {
  std::unique_lock lock(mutex_);
  const std::string known = last_listed_;
  lock.unlock();
  for (const std::string& folder : folders_above(key)) {
    if (!known.starts_with(folder + '/') && answers_to(folder)) return folder;
  }
  if (key.ends_with('/')) return std::nullopt;
  const std::vector<std::string> beneath = first_keys(key + '/');
  return beneath.empty() ? std::nullopt : std::optional(beneath.front());
}

// Writes an empty object under each of one or two keys, which start with the first, and deletes them again.
bool NameCheck::lists_probes(const std::vector<std::string>& keys) const {
  if (is_dry_run_) return true;
  std::vector<ObjectRequest> written;
  std::exception_ptr failure;
  bool are_listed = false;
  try {
    for (const std::string& key : keys) {
      const PutResult put = client_.put_object({.bucket = top_.bucket, .key = key}, std::span<const std::byte>());
      written.insert(written.begin(), ObjectRequest{.bucket = top_.bucket, .key = key, .version_id = put.version_id});
    }
    are_listed = first_keys(keys.front()) == keys;
  } catch (const Error& error) {
    if (error.http_status() != 400 && error.http_status() != 409) failure = std::current_exception();
  }
  for (const ObjectRequest& probe : written) client_.delete_object(probe);
  if (failure) std::rethrow_exception(failure);
  return are_listed;
}

bool NameCheck::can_nest() {
  const std::lock_guard lock(probe_mutex_);
  if (!can_nest_) {
    const std::string outer = top_.key + probe_name();
    can_nest_ = lists_probes({outer, outer + "/inner"});
  }
  return *can_nest_;
}

}  // namespace crowfly::cli
