#pragma once

// The journal's records and anchors, before they are encrypted (docs/reference/formats.md). The decoders throw
// layout::FormatError.

#include "gateway/catalog/journal_records.h"

namespace crowfly::gateway {

std::string encode_journal_record(const JournalRecord& record);  // They may be put end to end.
std::vector<JournalRecord> decode_journal_records(std::string_view stored);

std::string encode_log_extents(const std::vector<layout::Extent>& extents);
std::vector<layout::Extent> decode_log_extents(layout::DeviceId device, std::string_view stored);

std::string encode_ancestry(const Ancestry& ancestry);
Ancestry decode_ancestry(std::string_view stored);

std::string encode_anchor(const Anchor& anchor);
Anchor decode_anchor(std::string_view stored);

// Of what calls for a new anchor when it changes.
std::string digest_of(Anchor anchor);

}  // namespace crowfly::gateway
