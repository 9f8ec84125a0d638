#include "sidecar/mount/tree/folder_reader.h"

#include <fmt/core.h>

#include <algorithm>

#include "sidecar/mount/errors.h"
#include "sidecar/mount/names.h"

namespace crowfly::sidecar::mount {

void FolderReader::restart() {
  key_ = inodes_.key(*folder_);
  items_ = {{".", true}, {"..", true}};
  local_names_.clear();
  // Before the bucket's, so that a file which is committed meanwhile is in one of the two.
  for (Inodes::Child& child : inodes_.local_children(*folder_)) {
    local_names_.insert(child.name);
    items_.push_back({std::move(child.name), child.is_folder});
  }
  inodes_.update(*folder_, [](NodeState& state) { state.was_listed = true; });
  first_position_ = 0;
  undecided_.clear();
  token_.clear();
  has_started_ = true;
  has_ended_ = false;
}

void FolderReader::fetch(Call& call) {
  if (inodes_.key(*folder_) != key_) {
    throw Failure(ESTALE, bucket_.url(key_) + ": the folder was renamed while it was being listed; list it again");
  }
  Listings::Fetched fetched = listings_.fetch(key_, "", token_, call);
  call.note_progress();
  token_ = std::move(fetched.token);
  has_ended_ = token_.empty();
  const Page& page = *fetched.page;
  const auto hide = [this](const std::string& name, const char* reason) {
    if (!std::exchange(has_warned_, true))
      log_warning(
          fmt::format("{} is not shown, since {}; rename it with an S3 tool", bucket_.url(key_ + name), reason));
  };

  std::vector<Item> files = std::exchange(undecided_, {});
  for (size_t index = 0; index < page.size(); ++index) {
    files.push_back({std::string(page[index].key.substr(key_.size())), false,
                     ListedFile{fetched.page, index}.observation(page.asked_at)});
  }
  std::string_view last = page.size() > 0 ? page[page.size() - 1].key : "";
  if (!fetched.folders.empty()) last = std::max<std::string_view>(last, fetched.folders.back());
  for (Item& file : files) {
    if (file.name.empty()) {
      if (file.seen->version.size > 0) hide("", "its key ends in a slash");
    } else if (!is_file_name(file.name)) {
      hide(file.name, "no file can have that name");
    } else if (std::ranges::binary_search(fetched.folders, key_ + file.name + '/')) {
      hide(file.name, "a folder has the same name");
    } else if (!has_ended_ && may_be_folder_after(key_ + file.name, last)) {
      undecided_.push_back(std::move(file));
    } else {
      add(std::move(file));
    }
  }
  for (const std::string& folder : fetched.folders) {
    std::string name = folder.substr(key_.size(), folder.size() - key_.size() - 1);
    if (is_file_name(name)) {
      add({std::move(name), true, Observation{Observation::Kind::folder, page.asked_at}});
    } else {
      hide(name + '/', "no folder can have that name");
    }
  }
  count_memory();
}

void FolderReader::count_memory() try {
  constexpr uint64_t kBytesBesides = 80;  // Of an ETag, and what the allocator adds.
  uint64_t bytes = 2048;
  for (const Item& item : items_) bytes += sizeof item + item.name.size() + kBytesBesides;
  for (const std::string& name : local_names_) bytes += name.size() + kBytesBesides;
  memory_.reset();
  memory_ = budgets_.take_for_open(bytes);
} catch (const Failure&) {
  items_ = {};
  local_names_.clear();
  has_started_ = false;
  throw;
}

void FolderReader::add(Item item) {
  if (!local_names_.contains(item.name)) items_.push_back(std::move(item));
}

void FolderReader::seek(uint64_t position, Call& call) {
  if (!has_started_ || position == 0 || position < first_position_) {
    restart();
    fetch(call);
  }
  for (; first_position_ < position && at(first_position_, true, call) != nullptr; ++first_position_)
    items_.pop_front();
  if (items_.empty()) count_memory();
}

const FolderReader::Item* FolderReader::at(uint64_t position, bool may_wait, Call& call) {
  while (position - first_position_ >= items_.size() && !has_ended_ && may_wait) fetch(call);
  return position - first_position_ < items_.size() ? &items_[position - first_position_] : nullptr;
}

}  // namespace crowfly::sidecar::mount
