#include "gateway/recovery/catalog_checker.h"

#include <algorithm>
#include <fstream>

#include "gateway/catalog/db/damage.h"
#include "platform/async/loop.h"

namespace crowfly::gateway {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kLongestInterval = 30s;
constexpr std::chrono::nanoseconds kLongestRest = 1h;
constexpr int kRestPerCheck = 19;       // So that it takes 5% of the time.
constexpr uint32_t kRowsPerPage = 500;  // Requests wait for the same readers.

}  // namespace

CatalogChecker::CatalogChecker(Catalog& catalog, const std::filesystem::path& data_folder, Clock clock,
                               std::chrono::milliseconds lease)
    : catalog_(catalog),
      marker_(data_folder / "catalog.damaged"),
      clock_(std::move(clock)),
      interval_(std::min(lease, kLongestInterval)) {
  if (std::filesystem::exists(marker_)) {
    Loop::wait_for([&] { return check_if_due(); });
    if (catalog_.damage().empty()) std::filesystem::remove(marker_);
  } else {
    try {
      Loop::wait_for([&] { return catalog_.maintenance.check_free_space(); });
    } catch (const CatalogDamaged&) {  // NOLINT(bugprone-empty-catch): the catalog has noted it, and reads may go on.
    }
  }
  task_.emplace("checking the catalog", interval_ / 10, [this] { return check_if_due(); });
}

CatalogChecker::~CatalogChecker() {
  stop_.request_stop();
  task_.reset();
  remember_damage();
}

Task<> CatalogChecker::check_if_due() {
  const layout::Instant began = clock_();
  if (!catalog_.damage().empty()) co_return remember_damage();
  if (began < due_at_) co_return;
  due_at_ = began + interval_;
  try {
    co_await check();
  } catch (const Error&) {
    if (catalog_.damage().empty() && !stop_.stop_requested()) throw;
  }
  const layout::Instant ended = clock_();
  due_at_ = std::max(due_at_, ended + std::min(kLongestRest, kRestPerCheck * (ended - began)));
}

// The catalog itself notes what these find.
Task<> CatalogChecker::check() {
  catalog_.maintenance.verify(stop_.get_token());
  protocol::CheckRequest request{.max_rows = kRowsPerPage};
  while (request.cursor.stage != protocol::CheckCursor::Stage::done && catalog_.damage().empty() &&
         !stop_.stop_requested()) {
    const protocol::CheckReply page = co_await catalog_.maintenance.check(request);
    request.cursor = page.cursor;
  }
}

// If the disk cannot take it, the next start still finds the damage, a little later.
void CatalogChecker::remember_damage() const {
  const std::string damage = catalog_.damage();
  std::error_code ignored;
  if (!damage.empty() && !std::filesystem::exists(marker_, ignored)) std::ofstream(marker_) << damage << '\n';
}

}  // namespace crowfly::gateway
