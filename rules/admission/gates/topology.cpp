#include <fmt/format.h>

#include "rules/admission/gates.hpp"

namespace gpufleet::rules::admission::gate {

/// A policy's topology.maxDomains.
Answer topology(const Question& question, const Node& next) {
  const auto& wanted = question.policy().topology;
  if (!wanted) return {};
  const DomainLimit limit = question.chosen.domain_limit(question.under);
  if (limit.allows(next.labels.get(wanted->key))) return {};
  return {Answer::Kind::full,
          {BlockReason::topology, fmt::format("the maxDomains of {} for {} is reached; {:?} is in flight",
                                              wanted->max_domains, wanted->key, limit.active->begin()->first)}};
}

}  // namespace gpufleet::rules::admission::gate
