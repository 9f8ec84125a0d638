#include "gateway/catalog/db/damage.h"

#include <algorithm>

namespace crowfly::gateway {
namespace {

constexpr size_t kMostCauseBytes = 200;

constexpr const char* kRemedyForFile =
    "Stop the gateway, move catalog.db* out of the data folder, and start it once with --restore pool, or with "
    "--restore and a backup. If crowfly admin status shows no journal, first copy out what was written since the last "
    "snapshot. If the restored catalog is damaged too, restore again with --accept-loss";
constexpr const char* kRemedyForPostgres =
    "Repair the database, by REINDEX for an index or by a failover to a sound standby, and restart the gateways. Or "
    "stop every gateway, and start one with an empty database as --catalog and with --restore pool, or with --restore "
    "and a backup. If the restored catalog is damaged too, restore again with --accept-loss";

// It may quote damaged bytes.
std::string printable(std::string_view found) {
  std::string text(found.substr(0, kMostCauseBytes));
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, ' ');
  return text;
}

std::string after_subject(CatalogDamaged::Place place, std::string_view found) {
  return " is damaged: " + printable(found) + ". " +
         (place == CatalogDamaged::Place::file ? kRemedyForFile : kRemedyForPostgres);
}

}  // namespace

CatalogDamaged::CatalogDamaged(Place place, std::string_view found)
    : Error(Code::internal_error, "The catalog" + after_subject(place, found) + '.'),
      cause(printable(found)),
      description("the catalog" + after_subject(place, found)) {}

}  // namespace crowfly::gateway
