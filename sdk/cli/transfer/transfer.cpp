// The one implementation of sync, mv and cp -r. They differ in what they skip, verify and remove.

#include "sdk/cli/transfer/transfer.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <charconv>
#include <deque>
#include <mutex>
#include <utility>

#include "platform/text.h"
#include "protocol/data/put_batch.h"
#include "sdk/cli/format.h"
#include "sdk/cli/interrupt.h"
#include "sdk/cli/jobs.h"
#include "sdk/cli/location.h"
#include "sdk/cli/transfer/destination.h"
#include "sdk/cli/transfer/renamer.h"
#include "sdk/cli/transfer/servers.h"
#include "sdk/client/s3/fields.h"
#include "sdk/client/transfer/local_file.h"

namespace crowfly::cli {
namespace {

using Command = TransferOptions::Command;

constexpr uint64_t kGroupBytes = 8 << 20;

struct Share {
  static Share parse(const std::string& text) {
    Share share;
    const char* end = text.data() + text.size();
    const char* slash = std::from_chars(text.data(), end, share.number).ptr;
    const bool is_whole = slash != end && *slash == '/' && std::from_chars(slash + 1, end, share.of).ptr == end;
    if (is_whole && share.number >= 1 && share.number <= share.of) return share;
    throw UsageError("--split takes I/N, from 1/N to N/N, not " + text);
  }

  // Nodes of different releases must agree on this.
  bool has(const std::string& name) const {
    if (of == 1) return true;
    const std::string digest = layout::checksum(layout::Algorithm::md5, platform::bytes_of(name)).digest;
    return std::stoul(platform::to_hex(digest.substr(0, 4)), nullptr, 16) % of == number - 1;
  }

  unsigned number = 0;
  unsigned of = 0;
};

class Transfer {
 public:
  Transfer(const Config& config, Console& console, const TransferOptions& options)
      : console_(console),
        options_(options),
        run_{options, console, interrupt_.token()},
        share_(Share::parse(options.split)),
        servers_(config, options) {}

  void all() {
    open("", "");
    Jobs jobs(options_.jobs);
    std::vector<Copy> group;
    uint64_t group_bytes = 0;
    const auto add = [&](std::vector<Copy> copies) {
      jobs.add([this, copies = std::move(copies)]() mutable { carry_out(std::move(copies)); });
    };
    const size_t group_size = renamer_ ? Renamer::kGroupObjects : destination_->group_size();
    const bool moves_bytes = !renamer_ || !renamer_->takes_plain_objects();
    const auto take = [&](const Original& original) {
      const Copy copy{original, original.name};
      if (moves_bytes && original.size > protocol::kMaxRunBytes) return add({copy});
      group.push_back(copy);
      if (moves_bytes) group_bytes += original.size;
      if (group.size() < group_size && group_bytes < kGroupBytes) return;
      add(std::exchange(group, {}));
      group_bytes = 0;
    };
    const auto finish_with = [&](const std::vector<Original>& originals) {
      for (const Original& original : originals) take(original);
      add(std::exchange(group, {}));
      group_bytes = 0;
      jobs.finish();
    };
    if (is(Command::move)) {
      for (const std::vector<Original>& round : source_->list_links()) finish_with(round);
    }
    std::vector<Original> inward;  // Their copies land in the source, where the listing must not meet them.
    source_->list([&](const Original& original) {
      is_source_empty_ = is_source_empty_ && original.is_folder_marker();
      if (!share_.has(original.name)) return;
      if (options_.deletes) listed_.push_back(std::hash<std::string>()(original.name));
      if (!way_back_.empty() && original.name.starts_with(way_back_)) return inward.push_back(original);
      take(original);
    });
    finish_with(inward);
    if (options_.deletes) {
      delete_the_rest(jobs);
      defers_conflicts_ = false;
      for (const Copy& copy : deferred_) add({copy});
      jobs.finish();
    }
    summarise();
  }

  void one(const std::string& name, const std::string& new_name) {
    open(name, new_name);
    const Copy copy{source_->look_up(name), new_name};
    carry_out({copy});
    summarise();
  }

 private:
  using Clock = std::chrono::steady_clock;

  bool is(Command command) const { return options_.command == command; }

  void open(const std::string& name, const std::string& new_name) {
    if (servers_.source && servers_.destination) {
      refuse_overlap(Location::parse(options_.source).as_folder().with(name),
                     Location::parse(options_.destination).as_folder().with(new_name));
    }
    source_ = servers_.source
                  ? bucket_source(run_, servers_.source, is(Command::sync) ? servers_.source_identity() : "")
                  : folder_source(run_);
    destination_ = servers_.destination ? bucket_destination(run_, *source_, servers_.destination)
                                        : folder_destination(run_, *source_);
    renamer_ = Renamer::for_run(run_, servers_.destination);
    if (is(Command::copy) && options_.recursive && options_.copies_on_server()) check_copy_upwards();
  }

  // A copy of p/q to p takes p/q/q/x to p/q/x, which may be an original too. To copy that one first would not do, since
  // a second run would then replace its only copy.
  void check_copy_upwards() {
    const Location from = Location::parse(options_.source).as_folder();
    const Location to = Location::parse(options_.destination).as_folder();
    if (from.bucket != to.bucket || !from.key.starts_with(to.key)) return;
    way_back_ = from.key.substr(to.key.size());
    const auto check = [&](const std::string& name, const ListedObject& object) {
      const bool is_marker = Original{name, object.size}.is_folder_marker();
      if (is_marker || !options_.filters.admit(way_back_ + name) || !source_->has(name)) return;
      throw UsageError(
          fmt::format("the copy of {} would replace {}, which is in the source too; exclude {}*, or copy to "
                      "another folder",
                      source_->url_of(way_back_ + name), source_->url_of(name), way_back_));
    };
    for_each_beneath(Client(servers_.source), from.with(way_back_), {}, run_.stop, check);
  }

  // The copies would be listed, or would replace originals that are still to come, or be removed as originals.
  void refuse_overlap(const Location& from, const Location& to) const {
    const bool are_nested = to.key.starts_with(from.key) || (!is(Command::copy) && from.key.starts_with(to.key));
    if (from.bucket != to.bucket || !(options_.recursive ? are_nested : from.key == to.key)) return;
    if (is(Command::copy)) throw UsageError("cannot copy " + from.url() + " into itself");
    const std::string both = from.url() + " and " + to.url();
    const std::optional<bool> is_one = servers_.share(from, to, run_.stop);
    if (is_one == true) {
      throw UsageError(both +
                       " overlap, on one server; for another, give --source-endpoint-url or "
                       "--destination-endpoint-url");
    }
    // To sync a folder with itself changes nothing.
    if (!is_one && (is(Command::move) || from.key != to.key)) {
      throw Error(ErrorKind::service,
                  both +
                      " would overlap if their servers were one; to rule that out, let the destination's key begin "
                      "an upload, and the source's list its parts",
                  "AccessDenied");
    }
  }

  // One object's failure does not end the rest.
  void attempt(const std::function<void()>& step) {
    try {
      step();
    } catch (const Error& error) {
      if (ends_all(error) || (!is(Command::copy) && error.code() == "InsufficientStorage")) throw;
      console_.fail(error);
    }
  }

  void carry_out(std::vector<Copy> copies) {
    const auto started = Clock::now();
    std::vector<Copy> needed;
    for (Copy& copy : copies) {
      attempt([&] {
        if (plan(copy)) needed.push_back(std::move(copy));
      });
    }
    if (renamer_) {
      needed =
          renamer_->rename(std::move(needed), [&](const Copy& copy) { report(copy, action(), *copy.stored, started); });
    }
    destination_->store_together(needed);
    for (Copy& copy : needed) attempt([&] { complete(copy, started); });
  }

  // Whether it is to be stored. Throws Error if what is at the destination is kept.
  bool plan(Copy& copy) {
    if (!destination_->takes(copy)) return false;
    // It may have waited long for its turn.
    if (!servers_.source) copy.original = source_->look_up(copy.original.name);
    if (is(Command::sync) && !is_needed(copy)) return false;
    if (is(Command::move)) prepare_move(copy);
    if (options_.is_dry_run) {
      report_planned(copy);
      return false;
    }
    if (destination_->needs_descriptions() && !is(Command::move)) copy.description = source_->describe(copy.original);
    return true;
  }

  void prepare_move(Copy& copy) {
    copy.description = source_->describe(copy.original);
    if (copy.description.is_locked) {
      throw Error(ErrorKind::service,
                  source_->url_of(copy.original.name) +
                      ": not moved, since it has a legal hold or a retention, which a copy would lack; cp copies it",
                  "SourceLocked");
    }
    destination_->claim_name(copy);
  }

  bool is_needed(Copy& copy) {
    const Origin origin(*source_, copy.original);
    std::optional<Existing> existing;
    try {
      existing = destination_->find(copy, origin);
      if (existing && !must_replace(copy, origin, *existing)) {
        ++up_to_date_;
        return false;
      }
      destination_->claim_name(copy);
    } catch (const Error& error) {
      if (error.code() != client::kPathConflict || !options_.deletes) throw;
      if (options_.is_dry_run) return true;
      if (!defers_conflicts_) throw;
      const std::lock_guard lock(mutex_);
      deferred_.push_back(copy);
      return false;
    }
    copy.mark = origin.mark();
    copy.replaces_encrypted = existing && existing->is_encrypted;
    // Something else may write it before the commit.
    if (!options_.overwrites) copy.conditions = existing ? Conditions{existing->etag} : Conditions{"", "*"};
    return true;
  }

  bool must_replace(const Copy& copy, const Origin& origin, const Existing& existing) {
    const bool is_current = origin.is_current(existing.mark, existing.size);
    if (is_current && !options_.compares_bytes) return false;
    const bool is_own = origin.owns(existing.mark, existing.size) && destination_->is_intact(copy, existing);
    // For an object, a new copy costs no more than comparing, and later runs then trust its mark.
    if (is_own && !is_current && servers_.source) return true;
    if (is_equal(copy, existing)) return false;
    if (!is_own && !options_.overwrites) throw kept(copy);
    return true;
  }

  bool is_equal(const Copy& copy, const Existing& existing) {
    const Original& original = copy.original;
    if (existing.size != original.size || existing.has_customer_key) return false;
    if (servers_.source && !destination_->is_described_alike(copy, existing)) return false;
    if (servers_.source && existing.etag == original.etag && !options_.compares_bytes) return true;
    return destination_->has_bytes(copy, existing, source_->read(original, [](auto) {}).checksum);
  }

  Error kept(const Copy& copy) const {
    return {ErrorKind::service,
            fmt::format("{}: it was kept, since it differs from {} and is not sync's copy of that; --overwrite "
                        "replaces it",
                        destination_->url_of(copy.name), source_->url_of(copy.original.name)),
            "DestinationChanged"};
  }

  void complete(Copy& copy, Clock::time_point started) {
    try {
      if (!copy.stored) destination_->store(copy);
    } catch (const Error& error) {
      if (!is_lost_race(error) || !is(Command::sync)) throw;
      if (!adopt_rival(copy)) return;
    }
    if (options_.verifies()) destination_->verify(copy);
    const Reading reading = copy.reading.value_or(Reading());
    if (is(Command::move)) source_->remove(copy.original, copy.description, reading);
    if (reading.was_read_twice) ++read_twice_;
    if (!servers_.destination && client::is_encrypted(reading.object.info)) ++decrypted_;
    report(copy, action(), *copy.stored, is(Command::sync) ? std::nullopt : std::optional(started));
  }

  // For a write whose condition failed. What is in its way may be the same copy: an earlier attempt's, or another
  // node's. True if it is then to be verified.
  bool adopt_rival(Copy& copy) {
    const Origin origin(*source_, copy.original);
    const std::optional<Existing> existing = destination_->find(copy, origin);
    if (!existing || !origin.is_current(existing->mark, existing->size)) throw kept(copy);
    if (!copy.reading) ++up_to_date_;
    copy.stored = Stored{existing->etag, existing->version_id, existing->size};
    return copy.reading.has_value();
  }

  // Only after a whole listing and every copy, so that a renamed file is never without one.
  void delete_the_rest(Jobs& jobs) {
    if (console_.failures() > 0) return console_.warn("nothing was deleted, because of the errors above");
    if (is_source_empty_) {
      return console_.fail(Error(
          ErrorKind::invalid_argument,
          options_.source + " has nothing to copy, so nothing was deleted; rm -r empties a folder", "EmptySource"));
    }
    std::ranges::sort(listed_);
    destination_->list([&](const Original& entry) {
      if (entry.name.empty() || !share_.has(entry.name) || !options_.filters.admit_deletion(entry.name)) return;
      if (std::ranges::binary_search(listed_, std::hash<std::string>()(entry.name))) return;
      jobs.add([this, entry] { attempt([&] { delete_unless_in_source(entry); }); });
    });
    jobs.finish();
  }

  // The source may have gained it since it was listed.
  void delete_unless_in_source(const Original& entry) {
    if (source_->has(entry.name)) return;
    if (!options_.is_dry_run) destination_->remove(entry);
    ++deleted_;
    report_action(console_, options_.is_dry_run ? "would delete" : "delete", destination_->url_of(entry.name));
  }

  const char* action() const {
    if (is(Command::move)) return "move";
    if (is(Command::sync) || options_.copies_on_server()) return "copy";
    return servers_.source ? "download" : "upload";
  }

  void report_planned(const Copy& copy) {
    report(copy, std::string("would ") + action(), Stored{.bytes = copy.original.size}, std::nullopt);
  }

  void report(const Copy& copy, const std::string& done, const Stored& stored,
              std::optional<Clock::time_point> started) {
    ++copied_;
    copied_bytes_ += copy.original.size;
    report_copy(console_, done, source_->url_of(copy.original.name), destination_->url_of(copy.name), stored, started);
  }

  void summarise() {
    if (read_twice_ == 1) {
      console_.warn("the ETag of 1 object is no MD5 of its bytes, so it was read twice to check it");
    } else if (read_twice_ > 1) {
      console_.warn(fmt::format("the ETags of {} objects are no MD5 of their bytes, so each was read twice to check it",
                                read_twice_.load()));
    }
    if (decrypted_ > 0 && options_.verifies() && !options_.allows_unencrypted) {
      console_.warn(decrypted_ == 1 ? "1 object was encrypted on the server, and its file is not"
                                    : fmt::format("{} objects were encrypted on the server, and their files are not",
                                                  decrypted_.load()));
    }
    if (!is(Command::sync)) return;
    const bool is_dry = options_.is_dry_run;
    Record record;
    record.text("action", "summary").count("copied", copied_).count("bytes", copied_bytes_);
    record.count("up_to_date", up_to_date_).count("deleted", deleted_).count("failed", console_.failures());
    const std::string deletions =
        options_.deletes ? fmt::format("{} {}; ", is_dry ? "would delete" : "deleted", deleted_.load()) : "";
    console_.answer(
        {fmt::format("{} {}, {}; {}{} up to date; {} failed", is_dry ? "would copy" : "copied", copied_.load(),
                     size_text(copied_bytes_), deletions, up_to_date_.load(), console_.failures())},
        record.flag("dry_run", is_dry));
  }

  const Interrupt interrupt_;
  Console& console_;
  const TransferOptions& options_;
  const Run run_;
  const Share share_;
  const Servers servers_;
  std::unique_ptr<TransferSource> source_;
  std::unique_ptr<TransferDestination> destination_;
  std::unique_ptr<Renamer> renamer_;  // Or null.

  std::string way_back_;  // From the destination to the source, if the one holds the other.
  bool is_source_empty_ = true;
  std::deque<size_t> listed_;  // Hashes of names, for --delete. A collision only spares a name.
  // Copies whose way is barred by a file or folder that --delete may yet remove.
  bool defers_conflicts_ = true;
  std::mutex mutex_;
  std::vector<Copy> deferred_;

  std::atomic<uint64_t> copied_ = 0;
  std::atomic<uint64_t> copied_bytes_ = 0;
  std::atomic<uint64_t> up_to_date_ = 0;
  std::atomic<uint64_t> deleted_ = 0;
  std::atomic<uint64_t> read_twice_ = 0;
  std::atomic<uint64_t> decrypted_ = 0;
};

}  // namespace

void transfer_all(const Config& config, Console& console, const TransferOptions& options) {
  Transfer(config, console, options).all();
}

void transfer_one(const Config& config, Console& console, const TransferOptions& options, const std::string& name,
                  const std::string& new_name) {
  Transfer(config, console, options).one(name, new_name);
}

}  // namespace crowfly::cli
