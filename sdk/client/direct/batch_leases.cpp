#include "sdk/client/direct/batch_leases.h"

#include "sdk/client/clock.h"

namespace crowfly::client {

struct BatchLease {
  FeedScope scope;
  std::vector<layout::RowId> rows;
  layout::RowId last_row{};
  std::vector<bool> changed;
  layout::Lease lease;
  uint64_t feed = 0;
  bool dropped = false;
};

namespace {

void mark_changed(BatchLease& batch, const Renewal& renewal) {
  // What changes in a data set's bucket is mostly younger than the data set.
  if (renewal.reply.changed.empty() || renewal.reply.changed.front() > batch.last_row) return;
  for (size_t index = 0; index < batch.rows.size(); ++index) {
    if (renewal.changed(batch.rows[index])) batch.changed[index] = true;
  }
}

}  // namespace

BatchLeases::RenewalLock::RenewalLock(BatchLeases& owner, const std::string& bucket, const std::stop_token& stop)
    : owner_(owner) {
  std::unique_lock lock(owner_.mutex_);
  owner_.renewal_ended_.wait(lock, stop, [&] { return !owner_.reviving_.contains(bucket); });
  throw_if_stopped(stop);
  entry_ = owner_.reviving_.insert(bucket).first;
}

BatchLeases::RenewalLock::~RenewalLock() {
  const std::lock_guard lock(owner_.mutex_);
  owner_.reviving_.erase(entry_);
  owner_.renewal_ended_.notify_all();
}

std::shared_ptr<BatchLease> BatchLeases::add(const BatchContents& contents, const layout::Lease& lease) {
  const size_t count = contents.objects.size();
  auto batch = std::make_shared<BatchLease>();
  batch->scope = contents.scope;
  batch->rows.resize(count);
  for (size_t index = 0; index < count; ++index) {
    batch->rows[index] = contents.objects[index].row;
    batch->last_row = std::max(batch->last_row, batch->rows[index]);
  }
  batch->changed.resize(count);
  grant(*batch, lease, contents.feed);

  const std::lock_guard lock(mutex_);
  if (batches_.size() == batches_.capacity()) std::erase_if(batches_, [](const auto& one) { return one.expired(); });
  batches_.push_back(batch);
  return batch;
}

BatchLeases::Standing BatchLeases::standing(const BatchLease& batch, size_t index) const {
  const std::lock_guard lock(mutex_);
  return {batch.lease, batch.feed, batch.dropped, batch.changed[index]};
}

uint64_t BatchLeases::oldest_feed(const FeedScope& scope, uint64_t feed) const {
  const std::lock_guard lock(mutex_);
  for (const auto& entry : batches_) {
    const auto batch = entry.lock();
    if (batch && !batch->dropped && batch->scope == scope) feed = std::min(feed, batch->feed);
  }
  return feed;
}

void BatchLeases::apply(const Renewal& renewal) {
  const std::lock_guard lock(mutex_);
  for (const auto& entry : batches_) {
    const auto batch = entry.lock();
    if (!batch || batch->dropped || batch->scope != renewal.scope) continue;
    batch->dropped = renewal.drops(batch->feed);
    if (!renewal.renews(batch->feed)) continue;
    if (batch->feed < renewal.reply.feed) mark_changed(*batch, renewal);
    grant(*batch, renewal.lease(), renewal.reply.feed);
  }
}

void BatchLeases::confirm(BatchLease& batch, const std::vector<bool>& differs, const layout::Lease& lease,
                          uint64_t feed) {
  const std::lock_guard lock(mutex_);
  for (size_t index = 0; index < differs.size(); ++index) {
    if (differs[index]) batch.changed[index] = true;
  }
  batch.lease = lease;
  batch.feed = feed;
  batch.dropped = false;
}

}  // namespace crowfly::client
