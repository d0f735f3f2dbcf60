#pragma once

#include "rules/model/labels.hpp"

namespace gpufleet::informers {

/// One copy of each distinct set of labels, for as long as something holds it. Any thread may call.
std::shared_ptr<const rules::Labels> share_labels(std::vector<rules::Labels::Entry> entries);

/// How many distinct sets are held.
std::size_t shared_label_sets();

}  // namespace gpufleet::informers
