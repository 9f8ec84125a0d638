#include "sidecar/mount/tree/inodes.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "sidecar/mount/errors.h"
#include "sidecar/mount/names.h"

namespace crowfly::sidecar::mount {
namespace {

constexpr uint64_t kNodeBytes = sizeof(Node) + 256;  // With its ETag, and its entries in the maps.
constexpr size_t kNodesTrimmedAtOnce = 10'000;
constexpr size_t kFoldersTrimmedAtOnce = 2000;
// getcwd(3) fails in a folder that the kernel has been told to drop, until its name is used again.
constexpr size_t kEnteredFoldersKept = 1000;
constexpr Instant kIdleNodeTime = 250ms;

Instant time_left(const NodeState& state) {
  // Its name must be looked up again as soon as what is being written fails.
  if (state.is_dirty || state.link != Link::linked) return {};
  return std::max(Instant{}, state.checked_at + kNameTime - now());
}

struct stat stat_of(uint64_t number, bool is_folder, const NodeState& state) {
  struct stat attributes{};
  attributes.st_ino = number;
  attributes.st_mode = (is_folder ? S_IFDIR : S_IFREG) | state.mode;
  // For a folder, 1 tells find(1) that the number of its subfolders is not known.
  attributes.st_nlink = state.link == Link::removed ? 0 : 1;
  attributes.st_uid = state.owner;
  attributes.st_gid = state.group;
  attributes.st_size = static_cast<off_t>(state.size);
  attributes.st_blksize = kBlockBytes;
  attributes.st_blocks = static_cast<blkcnt_t>((state.size + 511) / 512);
  attributes.st_atim = attributes.st_mtim = attributes.st_ctim = state.modified;
  return attributes;
}

void note_change(NodeState& folder) {
  folder.changed_at = now();
  folder.modified = time_of_day();
}

}  // namespace

timespec time_of_day() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME, &time);
  return time;
}

Inodes::Claim::Claim(Inodes& inodes, std::vector<NodePtr> nodes, const Call& call)
    : inodes_(inodes), nodes_(std::move(nodes)) {
  std::erase(nodes_, nullptr);
  const auto is_taken = [this](const NodePtr& node) {
    return std::ranges::any_of(inodes_.claimed_,
                               [&](const Node* other) { return is_within(*other, *node) || is_within(*node, *other); });
  };
  for (;; call.pause()) {
    const std::lock_guard lock(inodes_.mutex_);
    if (std::ranges::any_of(nodes_, is_taken)) continue;
    for (const NodePtr& node : nodes_) inodes_.claimed_.push_back(node.get());
    return;
  }
}

Inodes::Claim::~Claim() {
  const std::lock_guard lock(inodes_.mutex_);
  for (const NodePtr& node : nodes_) std::erase(inodes_.claimed_, node.get());
}

Inodes::Inodes(std::string prefix, uint64_t max_bytes) : prefix_(std::move(prefix)), max_bytes_(max_bytes) {
  add(nullptr, "", /*is_folder=*/true)->references_ = 1;
}

// An open file and its node hold each other.
Inodes::~Inodes() {
  for (const auto& [id, node] : nodes_) node->file_.reset();
}

bool Inodes::is_within(const Node& folder, const Node& node) {
  const Node* above = &node;
  while (above != nullptr && above != &folder) above = above->parent_.get();
  return above != nullptr;
}

Node* Inodes::linked(const Node& folder, std::string_view name) const {
  const auto found = names_.find({folder.id, name});
  return found == names_.end() ? nullptr : found->second;
}

std::string Inodes::key_of(const Node& node) const {
  if (!node.parent_) return prefix_;
  return key_of(*node.parent_).append(node.name_).append(node.is_folder ? "/" : "");
}

// It follows from the path, so it is the same for every version and after the node has been forgotten.
uint64_t Inodes::number_for(const Node& folder, std::string_view name) const {
  constexpr uint64_t kOddMultiplier = 0x9E3779B97F4A7C15;
  uint64_t number = (folder.number_ * kOddMultiplier + std::hash<std::string_view>()(name)) >> 1;
  while (number <= kRootId || taken_away_.contains(number)) number = (number * kOddMultiplier + 4) >> 1;
  return number;
}

void Inodes::count_bytes(const Node& node, int sign) {
  const uint64_t bytes = sign * (kNodeBytes + node.name_.size());
  bytes_ += bytes;
  if (node.is_folder) folder_bytes_ += bytes;
}

Entry Inodes::entry_for(const NodePtr& node, Instant good_for) {
  if (node->references_++ == 0 && nodes_.emplace(node->id, node).second) count_bytes(*node, 1);
  node->referred_at_ = now();
  return {node, stat_of(node->number_, node->is_folder, node->state_), good_for, is_event_file(node->name_)};
}

// The result is not linked.
NodePtr Inodes::add(const NodePtr& folder, std::string_view name, bool is_folder) {
  static const uid_t owner = getuid();
  static const gid_t group = getgid();
  auto node = std::make_shared<Node>(next_id_++, is_folder);
  node->parent_ = folder;
  node->name_ = name;
  node->number_ = folder ? number_for(*folder, name) : kRootId;
  node->state_ = {.modified = mounted_at_, .mode = is_folder ? 0755U : 0644U, .owner = owner, .group = group};
  node->state_.link = folder ? Link::stale : Link::linked;
  nodes_.emplace(node->id, node);
  count_bytes(*node, 1);
  return node;
}

NodePtr Inodes::add(const NodePtr& folder, std::string_view name, const Observation& seen) {
  NodePtr node = add(folder, name, seen.kind == Observation::Kind::folder);
  node->state_.version = seen.version;
  node->state_.size = seen.version.size;
  node->state_.checked_at = seen.asked_at;
  // Whole seconds, which is all that some of the gateway's replies give.
  if (!node->is_folder) node->state_.modified = {std::chrono::system_clock::to_time_t(seen.modified), 0};
  return node;
}

void Inodes::link(Node& node) {
  if (Node* earlier = linked(*node.parent_, node.name_)) unlink(*earlier, Link::stale);
  node.state_.link = Link::linked;
  names_.emplace(Key{node.parent_->id, node.name_}, &node);
  if (node.state_.is_kept) kept_.emplace(node.parent_->id, node.name_);
}

void Inodes::unlink(Node& node, Link link) {
  if (node.state_.link == Link::linked) {
    names_.erase({node.parent_->id, node.name_});
    kept_.erase({node.parent_->id, node.name_});
  }
  if (node.state_.link != Link::removed) node.state_.link = link;
}

void Inodes::release(Node& node, uint64_t references) {
  node.references_ -= std::min(references, node.references_);
  if (node.references_ > 0 || node.file_ || node.id == kRootId) return;
  unlink(node, Link::stale);
  if (std::exchange(node.has_taken_number_, false) && --taken_away_[node.number_] == 0) taken_away_.erase(node.number_);
  count_bytes(node, -1);
  nodes_.erase(uint64_t{node.id});
}

NodePtr Inodes::get(uint64_t id) const {
  const std::lock_guard lock(mutex_);
  const auto found = nodes_.find(id);
  if (found == nodes_.end()) throw Failure(ESTALE);
  return found->second;
}

NodePtr Inodes::find(const Node& folder, std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const Node* node = linked(folder, name);
  return node != nullptr ? nodes_.at(node->id) : nullptr;
}

std::pair<NodePtr, std::string> Inodes::place(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return {node.parent_, node.name_};
}

std::string Inodes::key(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return key_of(node);
}

std::string Inodes::key(const Node& folder, std::string_view name) const {
  if (name.size() > kMaxNameBytes) throw Failure(ENAMETOOLONG);
  const std::lock_guard lock(mutex_);
  if (folder.state_.link == Link::removed) throw Failure(ENOENT);
  std::string key = key_of(folder).append(name);
  check_key(key);
  return key;
}

NodeState Inodes::state(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return node.state_;
}

struct stat Inodes::attributes(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return stat_of(node.number_, node.is_folder, node.state_);
}

uint64_t Inodes::number(const Node& folder, std::string_view name) const {
  const std::lock_guard lock(mutex_);
  if (name == "." || name == "..") return name == ".." && folder.parent_ ? folder.parent_->number_ : folder.number_;
  const Node* node = linked(folder, name);
  return node != nullptr ? node->number_ : number_for(folder, name);
}

size_t Inodes::count() const {
  const std::lock_guard lock(mutex_);
  return nodes_.size();
}

Entry Inodes::refer(const NodePtr& node, Instant good_for) {
  const std::lock_guard lock(mutex_);
  return entry_for(node, good_for);
}

void Inodes::forget(uint64_t id, uint64_t references) {
  const std::lock_guard lock(mutex_);
  if (const auto found = nodes_.find(id); found != nodes_.end()) release(*found->second, references);
}

bool Inodes::holds_dirty_file(const Node& folder) const {
  return std::ranges::any_of(written_, [&](const Node* node) {
    return node->state_.is_dirty && node->state_.link == Link::linked && is_within(folder, *node);
  });
}

NodePtr Inodes::apply(const NodePtr& folder, std::string_view name, const Observation& seen) {
  using Kind = Observation::Kind;
  if (Node* known = linked(*folder, name)) {
    NodeState& state = known->state_;
    const bool stands = known->is_folder ? seen.kind == Kind::folder || holds_dirty_file(*known) ||
                                               (state.is_kept && seen.kind == Kind::nothing)
                                         : seen.kind == Kind::file && seen.version == state.version;
    if (stands || state.is_dirty || state.checked_at >= seen.asked_at) {
      state.checked_at = std::max(state.checked_at, seen.asked_at);
      return nodes_.at(known->id);
    }
    // A folder may come back, and what is open in it should then be found again.
    if (!known->is_folder) unlink(*known, Link::stale);
  }
  if (seen.kind == Kind::nothing) return nullptr;
  NodePtr node = add(folder, name, seen);
  link(*node);
  return node;
}

std::optional<Entry> Inodes::observe(const NodePtr& folder, std::string_view name, const Observation& seen) {
  const std::lock_guard lock(mutex_);
  const NodePtr node = apply(folder, name, seen);
  return node ? std::optional(entry_for(node, time_left(node->state_))) : std::nullopt;
}

std::optional<Entry> Inodes::observe_listed(const NodePtr& folder, std::string_view name, const Observation& seen) {
  const std::lock_guard lock(mutex_);
  if (folder->state_.changed_at >= seen.asked_at || now() - seen.asked_at > kNameTime) return std::nullopt;
  if (bytes_ >= max_bytes_ && linked(*folder, name) == nullptr) return std::nullopt;
  const NodePtr node = apply(folder, name, seen);
  return entry_for(node, time_left(node->state_));
}

Entry Inodes::observe_version(const NodePtr& folder, std::string_view name, const Observation& seen) {
  const std::lock_guard lock(mutex_);
  const NodePtr node = apply(folder, name, seen);
  const bool fits = !node->is_folder && (node->state_.is_dirty || node->state_.version == seen.version);
  return entry_for(fits ? node : add(folder, name, seen), {});
}

std::vector<Inodes::Child> Inodes::local_children(const Node& folder) const {
  const std::lock_guard lock(mutex_);
  std::map<std::string_view, bool> found;
  for (auto kept = kept_.lower_bound({folder.id, ""}); kept != kept_.end() && kept->first == folder.id; ++kept)
    found.emplace(kept->second, true);
  for (const Node* node : written_) {
    if (!node->state_.is_dirty) continue;
    while (node->parent_ && node->parent_.get() != &folder && node->state_.link == Link::linked)
      node = node->parent_.get();
    if (node->parent_ && node->state_.link == Link::linked) found.emplace(node->name_, node->is_folder);
  }
  std::vector<Child> children;
  children.reserve(found.size());
  for (const auto& [name, is_folder] : found) children.push_back({std::string(name), is_folder});
  return children;
}

Entry Inodes::create(const NodePtr& folder, std::string_view name, bool is_folder, mode_t mode) {
  const std::lock_guard lock(mutex_);
  const NodePtr node = add(folder, name, is_folder);
  node->state_.mode = mode & ALLPERMS;
  node->state_.modified = time_of_day();
  node->state_.checked_at = now();
  node->state_.is_dirty = !is_folder;
  link(*node);
  note_change(folder->state_);
  return entry_for(node, time_left(node->state_));
}

void Inodes::update(Node& node, const std::function<void(NodeState&)>& change) {
  const std::lock_guard lock(mutex_);
  change(node.state_);
}

void Inodes::record_commit(Node& node, Version version) {
  const std::lock_guard lock(mutex_);
  node.state_.version = std::move(version);
  node.parent_->state_.changed_at = now();
  enter_folder(node);
}

// Its folders now have an object, whatever a lookup that is still on its way may say.
void Inodes::enter_folder(Node& file) {
  for (Node* node = &file; node->parent_; node = node->parent_.get()) {
    node->state_.checked_at = now();
    node->state_.is_kept = false;
    kept_.erase({node->parent_->id, node->name_});
  }
}

void Inodes::note_filled(Node& folder, Instant asked_at) {
  const std::lock_guard lock(mutex_);
  for (Node* node = &folder; node->parent_ && node->state_.kept_at < asked_at; node = node->parent_.get()) {
    node->state_.is_kept = false;
    if (node->state_.link == Link::linked) kept_.erase({node->parent_->id, node->name_});
  }
}

void Inodes::note_entered(const Node& folder) {
  const std::lock_guard lock(mutex_);
  std::erase(entered_, folder.id);
  entered_.push_back(folder.id);
  if (entered_.size() > kEnteredFoldersKept) entered_.erase(entered_.begin());
}

void Inodes::make_stale(Node& node) {
  const std::lock_guard lock(mutex_);
  unlink(node, Link::stale);
}

void Inodes::take_number(Node& node) {
  if (!std::exchange(node.has_taken_number_, true)) ++taken_away_[node.number_];
}

// A folder in a bucket ends with its last object, which `rm -r` and writers do not expect.
void Inodes::leave_folder(Node& node) {
  unlink(node, Link::stale);
  take_number(node);
  note_change(node.parent_->state_);
  for (Node* folder = node.parent_.get(); folder->parent_; folder = folder->parent_.get()) {
    folder->state_.is_kept = true;
    folder->state_.kept_at = now();
    if (folder->state_.link == Link::linked) kept_.emplace(folder->parent_->id, folder->name_);
  }
}

void Inodes::remove(Node& node) {
  const std::lock_guard lock(mutex_);
  if (nodes_.contains(node.id)) leave_folder(node);
  node.state_.link = Link::removed;
}

void Inodes::move(const NodePtr& node, const NodePtr& folder, std::string_view name) {
  const std::lock_guard lock(mutex_);
  note_change(folder->state_);
  if (!nodes_.contains(node->id)) return;
  leave_folder(*node);
  count_bytes(*node, -1);
  node->parent_ = folder;
  node->name_ = name;
  count_bytes(*node, 1);
  node->state_.checked_at = now();
  link(*node);
  if (!node->is_folder) enter_folder(*node);
}

Inodes::Opened Inodes::open(NodePtr node, bool is_writer, int flags, const MakeFile& make) {
  const bool truncates = (flags & O_TRUNC) != 0;
  const bool overwrites = is_writer && (truncates || (flags & O_APPEND) == 0);
  const std::lock_guard lock(mutex_);
  const bool is_nameless = node->state_.link == Link::removed && node->file_;
  if (is_writer && node->state_.link != Link::linked && !is_nameless) {
    const Node* current = linked(*node->parent_, node->name_);
    if (current != nullptr && current->is_folder) throw Failure(ESTALE);
    if (current != nullptr) {
      node = nodes_.at(current->id);
    } else if (truncates) {
      node = add(node->parent_, node->name_, /*is_folder=*/false);
      link(*node);
    }
  }
  // An empty file keeps its node, since its readers can only be waiting for what will be written.
  if (const NodeState old = node->state_;
      overwrites && old.link == Link::linked && old.readers > 0 && old.writers == 0 && old.size > 0) {
    const uint64_t number = node->number_;
    node = add(node->parent_, node->name_, /*is_folder=*/false);
    node->number_ = number;
    if (taken_away_.contains(number)) take_number(*node);
    node->state_ = old;
    node->state_.readers = 0;
    link(*node);
  }
  entry_for(node, {});
  if (!node->file_) node->file_ = make(node);
  ++(is_writer ? node->state_.writers : node->state_.readers);
  node->state_.is_dirty |= truncates;
  if (is_writer) written_.insert(node.get());
  return {node, node->file_};
}

void Inodes::close(Node& node, bool is_writer) {
  std::shared_ptr<OpenFile> ended_unlocked;
  const std::lock_guard lock(mutex_);
  --(is_writer ? node.state_.writers : node.state_.readers);
  if (node.state_.writers == 0) {
    written_.erase(&node);
    node.state_.is_dirty = false;
  }
  if (node.state_.writers + node.state_.readers == 0) ended_unlocked = std::move(node.file_);
  release(node, 1);
}

std::shared_ptr<OpenFile> Inodes::file(const Node& node) const {
  const std::lock_guard lock(mutex_);
  return node.file_;
}

std::vector<std::shared_ptr<OpenFile>> Inodes::written_files() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<OpenFile>> files;
  files.reserve(written_.size());
  for (const Node* node : written_) files.push_back(node->file_);
  return files;
}

// A closed file's node is simply dropped: the kernel looks its name up before it uses it again, or does so on ESTALE. A
// folder may be a process's working folder, so only the kernel knows if it can go, and it is asked only if it must be.
std::vector<Inodes::Folder> Inodes::trim() {
  const std::lock_guard lock(mutex_);
  const auto is_crowded = [this] { return bytes_ > max_bytes_ / 4 * 3; };
  is_trimming_ = is_trimming_ ? is_crowded() : bytes_ >= max_bytes_;
  const bool takes_folders = folder_bytes_ > max_bytes_ / 4 * 3;
  const auto has_children = [this](const Node& folder) {
    const auto child = names_.lower_bound({folder.id, ""});
    return child != names_.end() && child->first.first == folder.id;
  };
  std::vector<Folder> folders;
  auto next = nodes_.upper_bound(trimmed_to_);
  for (size_t step = 0; is_trimming_ && is_crowded() && next != nodes_.end() && step < kNodesTrimmedAtOnce; ++step) {
    if (folders.size() == kFoldersTrimmedAtOnce) break;
    Node& node = *(next++)->second;
    trimmed_to_ = node.id;
    if (node.file_ || now() - node.referred_at_ < kIdleNodeTime) continue;
    if (!node.is_folder) {
      release(node, node.references_);
    } else if (takes_folders && !has_children(node) && std::ranges::count(entered_, node.id) == 0) {
      folders.push_back({node.id, key_of(*node.parent_).substr(prefix_.size()) + node.name_});
    }
  }
  if (!is_trimming_ || next == nodes_.end()) trimmed_to_ = kRootId;
  return folders;
}

}  // namespace crowfly::sidecar::mount
