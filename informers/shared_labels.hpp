#pragma once

#include "rules/model/labels.hpp"

namespace gpufleet::informers {

/// One copy of each distinct set of labels, for as long as something holds it. Any thread may call.
/// The set includes `base`, which is itself shared. Only entries in key order, as the API server sends them, are
/// shared.
std::shared_ptr<const rules::Labels> share_labels(std::vector<rules::Labels::Entry> entries,
                                                  const std::shared_ptr<const rules::Labels>& base = nullptr);

/// How many distinct sets are held.
std::size_t shared_label_sets();

}  // namespace gpufleet::informers
