#include "rules/ownership/nodes.hpp"

#include <algorithm>
#include <utility>

#include "base/check.hpp"
#include "rules/model/gpu_node.hpp"
#include "rules/model/names.hpp"

namespace gpufleet::rules {
namespace {

constexpr std::size_t prefetch_distance = 4;

template <class T>
void prefetch(const T& object) {
  constexpr std::size_t cache_line = 64;
  for (std::size_t offset = 0; offset < sizeof(T); offset += cache_line)
    __builtin_prefetch(reinterpret_cast<const char*>(&object) + offset);
}

Assignment assignment_of(const Route& route, Operands operands, bool has_validator, const RoutingInputs& inputs,
                         const DriverViews& driver_views) {
  const auto view_of_pool = [&](std::optional<PoolId> pool) {
    check(!pool || inputs.pools[*pool].view != nullptr, "a pool on a node's route has a view");
    return pool ? inputs.pools[*pool].view : nullptr;
  };
  const auto view_of_driver = [&](std::optional<DriverIndex> driver) {
    return driver ? driver_views.at(*driver) : nullptr;
  };
  return {.operands = operands,
          .leave_unchanged = route.leave_unchanged,
          .owner = route.owned ? inputs.drivers[*route.driver].driver.id : "",
          .pool = view_of_pool(route.pool),
          .pool_problem = route.pool_problem,
          .running = view_of_pool(route.running),
          .driver = view_of_driver(route.driver),
          .slot_owner = view_of_driver(route.slot_owner),
          .moves_frozen = inputs.frozen(),
          .owner_frozen = route.owner_frozen,
          .has_validator = has_validator,
          .former = view_of_pool(route.former)};
}

/// Whether the node counts against the same budget under both, and stays in its pool.
bool is_same_place(const Assignment& before, const Assignment& after) {
  return before.budget() && after.budget() && before.budget()->uid == after.budget()->uid && !before.slot_owner &&
         !after.slot_owner && before.pool && after.pool && before.pool->name == after.pool->name;
}

/// Each NoExecute taint, with the DaemonSet that would delete a running driver pod if it did not tolerate that.
std::vector<std::pair<std::string, Taint>> taints_under_pods(const NodeFacts& facts) {
  std::vector<std::pair<std::string, Taint>> found;
  for (const Taint& taint : facts.node->taints) {
    for (const PodPtr& pod : facts.pods) {
      if (taint.no_execute && pod->role == Pod::Role::driver && pod->scheduled && !pod->deleting)
        found.emplace_back(pod->daemon_set.empty() ? pod->app : pod->daemon_set, taint);
    }
  }
  return found;
}

}  // namespace

template <class Visit>
void Nodes::for_each_due(Visit visit) {
  const auto by_name = [](Entries::iterator a, Entries::iterator b) { return a->first < b->first; };
  const auto added = due_.begin() + static_cast<std::ptrdiff_t>(std::exchange(due_in_order_, due_.size()));
  if (!std::is_sorted(added, due_.end(), by_name)) std::sort(added, due_.end(), by_name);
  std::inplace_merge(due_.begin(), added, due_.end(), by_name);
  for (std::size_t index = 0; index < due_.size(); ++index) {
    // A pass over a large fleet mostly waits for memory.
    if (index + prefetch_distance < due_.size()) prefetch(*due_[index + prefetch_distance]);
    visit(due_[index]->first, due_[index]->second);
  }
}

template <class Test>
void Nodes::revisit_if(Test test) {
  const bool was_empty = due_.empty();
  const auto makes_due = [&](Entries::iterator place) {
    Entry& entry = place->second;
    if (entry.due) return true;
    if (!entry.facts.node || !test(entry)) return false;
    entry.due = true;
    due_.push_back(place);
    return true;
  };
  if (not_due_) {
    std::erase_if(*not_due_, makes_due);
  } else {
    not_due_.emplace();
    for (auto place = entries_.begin(); place != entries_.end(); ++place) {
      if (!makes_due(place)) not_due_->push_back(place);
    }
  }
  if (was_empty) due_in_order_ = due_.size();
}

void Nodes::revisit_all() {
  revisit_if([](const Entry&) { return true; });
}

void Nodes::revisit(const std::map<DriverIndex, std::string>& drivers) {
  if (drivers.empty()) return;
  std::set<std::string_view> ids;
  for (const auto& [index, id] : drivers) ids.insert(id);
  const auto is_one = [&](std::optional<DriverIndex> driver) { return driver && drivers.contains(*driver); };
  revisit_if([&](const Entry& entry) {
    const UpgradeRecord* record = entry.traits.record;
    return is_one(entry.route.driver) || std::any_of(entry.kind.claim.begin(), entry.kind.claim.end(), is_one) ||
           ids.contains(entry.traits.owner_label) ||
           (record != nullptr && (ids.contains(record->owner) || ids.contains(record->slot)));
  });
}

void Nodes::revisit(const SomePools& pools) {
  if (pools.all) return revisit_all();
  if (pools.ids.empty() && pools.names.empty()) return;
  const auto is_of_one = [&](const PodPtr& pod) { return pools.names.contains(pod->daemon_set); };
  revisit_if([&](const Entry& entry) {
    return (entry.route.pool && pools.ids.contains(*entry.route.pool)) ||
           pools.names.contains(entry.traits.pool_label) ||
           std::any_of(entry.facts.pods.begin(), entry.facts.pods.end(), is_of_one);
  });
}

void Nodes::revisit(const Claims& claims) {
  revisit_if([&](const Entry& entry) {
    return entry.kind.is_gpu() && claims.claim(entry.facts.node->labels) != entry.kind.claim;
  });
}

Nodes::Entry& Nodes::entry_to_change(const std::string& name) {
  const auto place = entries_.try_emplace(name).first;
  if (!std::exchange(place->second.due, true)) due_.push_back(place);
  return place->second;
}

void Nodes::apply(const NodePtr& node, bool gone) {
  Entry& entry = entry_to_change(node->name);
  const NodePtr before = entry.facts.node;
  const bool same_node = before && before->uid == node->uid;
  if (gone && !same_node) return;
  count_labels_and_pods(entry, -1);
  if (before && (gone || !same_node)) {
    if (entry.reported) gone_.push_back(before);
    recount(entry, {});
    entry = Entry{.facts = {.pods = std::move(entry.facts.pods)}, .due = true};
  }
  if (!gone) {
    entry.facts.node = node;
    entry.traits = read_traits(*node, platforms_);
    entry.validator.reset();
  }
  count_labels_and_pods(entry, +1);
  entry.changed = true;
}

void Nodes::apply(const PodPtr& pod, bool gone) {
  if (pod->node.empty()) return;
  Entry& entry = entry_to_change(pod->node);
  count_labels_and_pods(entry, -1);
  std::erase_if(entry.facts.pods, [&](const PodPtr& known) { return known->uid == pod->uid; });
  if (!gone) entry.facts.pods.push_back(pod);
  count_labels_and_pods(entry, +1);
  entry.changed = true;
}

void Nodes::apply_daemon_set(const Object& daemon_set, bool gone) {
  const bool had_toolkit = !toolkits_.empty();
  toolkits_.erase(daemon_set.name);
  if (!gone && !at(daemon_set.body, {"spec", "template", "spec", "nodeSelector", label::runtime}).is_null())
    toolkits_.insert(daemon_set.name);
  if (!operands_ && had_toolkit == toolkits_.empty()) revisit_all();

  if (gone || !ValidatorSet::is_one(daemon_set)) {
    validators_changed_ |= validators_.erase(daemon_set.name) > 0;
    return;
  }
  ValidatorSet validator(daemon_set);
  // Its status changes with each of its pods, which must not cost a pass over all nodes.
  if (const auto known = validators_.find(daemon_set.name); known != validators_.end() && known->second == validator)
    return;
  validators_.insert_or_assign(daemon_set.name, std::move(validator));
  validators_changed_ = true;
}

void Nodes::set_operands(OperandsViewPtr view) {
  if (view == operands_) return;
  operands_ = std::move(view);
  revisit_all();
}

void Nodes::set_rolled(RolledViewPtr view) {
  if (rolled_ && *view == *rolled_) return;
  rolled_ = std::move(view);
  revisit_all();
}

void Nodes::count_labels_and_pods(const Entry& entry, int step) {
  const NodeTraits& traits = entry.traits;
  if (const NodePtr& node = entry.facts.node) {
    if (!traits.pool_label.empty() && usage_.labelled_nodes.add(traits.pool_label, step))
      recount_.pools.names.insert(traits.pool_label);
    if ((traits.has_gpu_feature || traits.was_gpu) && !node->runtime.empty()) runtimes_.add(node->runtime, step);
    if (traits.awaits_runtime_label) nodes_awaiting_runtime_label_.add(step);
  }
  for (const PodPtr& pod : entry.facts.pods) {
    if (pod->role != Pod::Role::driver) continue;
    if (!pod->daemon_set.empty()) {
      if (usage_.driver_pods.add(pod->daemon_set, step)) recount_.pools.names.insert(pod->daemon_set);
    } else if (!pod->deleting) {
      if (usage_.orphans.add({pod->app, traits.pool_label}, step)) recount_.pools.names.insert(pod->app);
    }
  }
}

void Nodes::count_route(const CountedAs& counted_as, int step) {
  const auto count_for = [&](const std::optional<PoolId>& pool, Counters<PoolId>& counters) {
    if (pool && counters.add(*pool, step)) recount_.pools.ids.insert(*pool);
  };
  count_for(counted_as.routed_to, usage_.routed_nodes);
  count_for(counted_as.awaits_labels_of, usage_.nodes_awaiting_labels);
  count_for(counted_as.awaits_pod_of, usage_.nodes_awaiting_pods);
  if (counted_as.labelled_with_owner) recount_.pools.all |= usage_.nodes_labelled_with_owner.add(step);
  if (counted_as.gpu) recount_.gpu_nodes |= gpu_nodes_.add(step);
  if (counted_as.has_feature_labels) recount_.gpu_nodes |= nodes_with_features_.add(step);
  for (const auto& pool : {counted_as.routed_to, counted_as.former_pool}) {
    if (!pool || !counted_as.kept_revision) continue;
    if (usage_.kept_revisions.add({*pool, *counted_as.kept_revision}, step)) recount_.pools.ids.insert(*pool);
  }
  for (const auto& under_pod : counted_as.taints_under_pods) {
    usage_.taints_under_pods.add(under_pod, step);
    recount_.pools.names.insert(under_pod.first);  // even if others have the taint, since a message names the first
  }
  if (counted_as.unowned) unowned_nodes_.add(step);
}

void Nodes::recount(Entry& entry, const CountedAs& now) {
  if (entry.counted_as == now) return;
  // Adding first keeps a count that stays from passing through zero.
  count_route(now, +1);
  count_route(entry.counted_as, -1);
  recount_.gpu_nodes |= entry.counted_as.unowned != now.unowned;
  entry.counted_as = now;
}

bool Nodes::classify(const ClusterSettings& settings, Claims& claims, bool rules_changed) {
  bool conflict_may_differ = false;
  for_each_due([&](const std::string& name, Entry& entry) {
    if (!rules_changed && !entry.changed) return;
    if (entry.facts.node) entry.kind = rules::classify(entry.facts, entry.traits, settings, claims);
    conflict_may_differ |= claims.record(name, entry.kind.claim);
  });
  return conflict_may_differ;
}

void Nodes::route(const RoutingInputs& inputs, const AskPools& ask_pools) {
  for_each_due([&](const std::string&, Entry& entry) {
    if (!entry.facts.node) return;
    if (entry.changed) {
      const auto loaded = loaded_driver(*entry.facts.node, entry.facts.pods);
      entry.loaded_revision = loaded ? std::optional(loaded->revision) : std::nullopt;
    }
    const NodeToRoute node{entry.traits, entry.kind, entry.facts.pods, !entry.loaded_revision};
    const OwnerChoice owner = choose_owner(node, inputs);
    const auto request = pool_request(node, owner, inputs.mode);
    entry.route = choose_route(node, owner, request ? &ask_pools(*request) : nullptr, inputs);

    const Route& chosen = entry.route;
    const bool turned_on = entry.traits.driver_turned_on;
    const bool keeps_revision =
        turned_on && (chosen.pool || chosen.former) && keeps_its_revision(node, chosen, inputs.drivers);
    const bool has_pod = std::any_of(node.pods.begin(), node.pods.end(),
                                     [](const PodPtr& pod) { return pod->role == Pod::Role::driver; });
    recount(entry, {.routed_to = chosen.pool ? chosen.pool : chosen.standby_pool,
                    .awaits_labels_of = awaited_labels(node, chosen, inputs.pools),
                    .awaits_pod_of = turned_on && !has_pod ? chosen.pool : std::nullopt,
                    .gpu = entry.kind.is_gpu(),
                    .unowned = entry.kind.is_gpu() && inputs.mode == Mode::nvidia_driver && !chosen.owned,
                    .labelled_with_owner =
                        chosen.owned && entry.traits.owner_label == inputs.drivers[*chosen.driver].driver.id,
                    .has_feature_labels = entry.traits.has_system_labels || entry.traits.has_gpu_feature,
                    .kept_revision = keeps_revision ? entry.loaded_revision : std::nullopt,
                    .former_pool = chosen.former,
                    .taints_under_pods = taints_under_pods(entry.facts)});
  });
  check(unowned_nodes_.count() <= gpu_nodes_.count(), "only GPU nodes count as unowned");
}

Nodes::Recount Nodes::take_recount() {
  return std::exchange(recount_, {});
}

const ValidatorSet* Nodes::validator_of(Entry& entry) const {
  if (entry.validator && !validators_changed_) return *entry.validator;
  const ValidatorSet* found = nullptr;
  for (const auto& [name, validator] : validators_) {
    if ((found == nullptr || found->is_for_sandbox()) && validator.selects(entry.facts.node->labels))
      found = &validator;
  }
  entry.validator = found;
  return found;
}

void Nodes::add_operands(Assignment& assignment, const Entry& entry, const ValidatorSet* validator) const {
  assignment.stack = operands_;
  assignment.rolled = rolled_;
  if (validator != nullptr) assignment.validator_tolerations = validator->tolerations();
  // No route names the stand-in, whose slot a node may still hold when a driver receives it.
  const UpgradeRecord* record = entry.traits.record;
  const DriverViewPtr& stand_in = rolled_->stand_in;
  if (stand_in && record != nullptr && record->slot == stand_in->id && assignment.budget() != stand_in)
    assignment.slot_owner = stand_in;
}

void Nodes::put_off(const std::string& name, Entry& entry) {
  entry.untold = true;
  if (!next_untold_ || name < *next_untold_) next_untold_ = name;
  untold_.drivers.insert(entry.facts.assignment.budget()->id);
}

void Nodes::add_next_batch(Assigned& assigned, const Batching& batching) {
  if (batching.last_batch_done) last_batch_.reset();
  if (next_untold_ && !last_batch_) {
    auto place = entries_.lower_bound(*next_untold_);
    for (std::size_t count = 0; place != entries_.end() && count < batching.batch; ++place) {
      if (!std::exchange(place->second.untold, false)) continue;
      if (count++ == 0) last_batch_ = place->first;
      assigned.changed.push_back({.facts = place->second.facts, .in_batch = true});
    }
    next_untold_ = place == entries_.end() ? std::nullopt : std::optional(place->first);
  }
  if (!next_untold_ && !last_batch_) untold_ = {};
  if (next_untold_ || last_batch_)
    untold_.from = std::min(next_untold_ ? *next_untold_ : *last_batch_, last_batch_ ? *last_batch_ : *next_untold_);
}

Nodes::Assigned Nodes::assign(const RoutingInputs& inputs, const DriverViews& driver_views, const Batching& batching) {
  ++epoch_;
  Assigned assigned{.gone = std::exchange(gone_, {})};
  if (validators_changed_) revisit_all();
  const bool is_batched = due_.size() > batching.batch;
  if (!is_batched) assigned.changed.reserve(due_.size());
  for_each_due([&](const std::string& name, Entry& entry) {
    // A node that was reported once is reported for good, so that whoever removes its labels sees them gone.
    const bool has_condition =
        operands_ && entry.facts.node && entry.facts.node->gpu_ready.reason != GpuReady::Reason::absent;
    const bool has_taint = entry.facts.node && entry.facts.node->outdated_taint != OutdatedTaint::none;
    const bool concerns_us =
        entry.reported || entry.kind.is_gpu() || entry.traits.has_our_labels() || has_condition || has_taint;
    if (!concerns_us) return;
    const ValidatorSet* validator = validator_of(entry);
    const bool has_validator = validator != nullptr && !validator->is_for_sandbox();
    Assignment assignment = assignment_of(entry.route, entry.kind.operands, has_validator, inputs, driver_views);
    if (operands_) add_operands(assignment, entry, validator);
    assignment.toolkit_selects_runtime = !operands_ && !toolkits_.empty();
    const bool reassigned = !entry.reported || assignment != entry.facts.assignment;
    if (!reassigned && !entry.changed) return;
    const bool can_wait = is_batched && entry.reported && !entry.changed && !in_flight(entry.traits.state) &&
                          is_same_place(entry.facts.assignment, assignment);
    DriverViewPtr former_driver;
    if (reassigned) {
      former_driver = std::exchange(entry.facts.assignment, std::move(assignment)).budget();
      entry.facts.epoch = epoch_;
    }
    if (can_wait) return put_off(name, entry);
    entry.changed = false;
    entry.reported = true;
    check(entry.facts.node != nullptr, "a node that is gone gets no assignment");
    assigned.changed.push_back(
        {entry.facts, std::exchange(entry.untold, false) || reassigned, std::move(former_driver)});
  });
  validators_changed_ = false;
  due_in_order_ = 0;
  not_due_.reset();

  for (const Entries::iterator place : std::exchange(due_, {})) {
    Entry& entry = place->second;
    entry.due = false;
    if (!entry.facts.node && entry.facts.pods.empty()) entries_.erase(place);
  }
  add_next_batch(assigned, batching);
  return assigned;
}

std::string Nodes::container_runtime() const {
  const auto& runtimes = runtimes_.all();
  return runtimes.empty() || runtimes.contains("containerd") ? "containerd" : runtimes.begin()->first;
}

operands::NodeRuntimes Nodes::runtimes() const {
  operands::NodeRuntimes found{.all_labelled = !nodes_awaiting_runtime_label_.any()};
  for (const auto& [runtime, count] : runtimes_.all()) {
    if (const auto known = operands::known_runtime(runtime); !known.empty()) found.in_use.emplace(known);
  }
  return found;
}

Claims::Claim Nodes::claim_of(const std::string& node) const {
  const auto found = entries_.find(node);
  return found != entries_.end() ? found->second.kind.claim : Claims::Claim{};
}

TemplateUse Nodes::use_of(const Target& target, const std::string& pool_label, const std::string& daemon_set) const {
  TemplateUse use = TemplateUse::untried;
  for (const auto& [name, entry] : entries_) {
    const NodePtr& node = entry.facts.node;
    // Upstream's nodes have no pool label.
    if (!node || (entry.traits.pool_label != pool_label && !entry.traits.pool_label.empty())) continue;
    const PodPtr pod = driver_pod(entry.facts.pods, daemon_set);
    const bool has_pod = pod && pod->daemon_set == daemon_set;
    if (!has_pod && entry.traits.pool_label.empty()) continue;
    if (!node->ready || node->labels.is_true(label::upgrade_skip)) continue;
    if (has_pod && !target.current.contains(pod->revision_hash)) return TemplateUse::lacking;
    if (has_pod && entry.traits.state == UpgradeState::failed) return TemplateUse::lacking;
    const bool works = has_pod && pod->ready;
    if (!works && in_flight(entry.traits.state)) return TemplateUse::lacking;
    if (works) use = TemplateUse::works;
  }
  return use;
}

std::string Nodes::first_with_taint(const std::string& daemon_set, const Taint& taint) const {
  for (const auto& [name, entry] : entries_) {
    const auto& counted = entry.counted_as.taints_under_pods;
    if (std::find(counted.begin(), counted.end(), std::pair(daemon_set, taint)) != counted.end()) return name;
  }
  return "";
}

std::vector<takeover::PodUnderName> Nodes::pods_under_name(const std::string& daemon_set) const {
  std::vector<takeover::PodUnderName> pods;
  for (const auto& [name, entry] : entries_) {
    if (!entry.facts.node || !entry.traits.platform->known()) continue;
    if (PodPtr pod = takeover::pod_under_name(entry.facts.pods, daemon_set))
      pods.push_back({std::move(pod), entry.traits.platform});
  }
  return pods;
}

}  // namespace gpufleet::rules
