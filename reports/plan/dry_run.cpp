#include "reports/plan/dry_run.hpp"

#include <fmt/format.h>

#include "base/fingerprint.hpp"
#include "rules/model/names.hpp"
#include "rules/pools/scheduling_gate.hpp"
#include "rules/stack/pod_set.hpp"
#include "rules/upgrade/node_driver.hpp"
#include "rules/upgrade/node_step.hpp"

namespace gpufleet::reports {

using namespace rules;

namespace {

/// The longest case, a takeover followed by a migration, needs fewer than ten.
constexpr int most_rounds = 32;
constexpr const char* template_generation_annotation = "deprecated.daemonset.template.generation";

/// Without what the server fills in or drops, so that a rendered template equals its stored form.
Json without_defaults(const Json& value) {
  static const Json defaults = Json::parse(R"({"apiVersion": "v1", "defaultMode": 420, "dnsPolicy": "ClusterFirst",
      "failureThreshold": 3, "periodSeconds": 10, "restartPolicy": "Always", "schedulerName": "default-scheduler",
      "successThreshold": 1, "terminationGracePeriodSeconds": 30, "terminationMessagePath": "/dev/termination-log",
      "terminationMessagePolicy": "File", "timeoutSeconds": 1, "imagePullPolicy": "IfNotPresent", "divisor": "0",
      "readOnly": false, "hostNetwork": false, "hostPID": false, "initialDelaySeconds": 0, "type": "", "value": "",
      "protocol": "TCP", "scheme": "HTTP"})");
  if (value.is_primitive()) return value;
  Json bare = value.is_array() ? Json::array() : Json::object();
  for (const auto& [key, member] : value.items()) {
    Json part = without_defaults(member);
    if (value.is_array()) {
      bare.push_back(std::move(part));
    } else if (!part.empty() && part != at(defaults, {key}) && key != "serviceAccount") {
      bare[key] = std::move(part);
    }
  }
  return bare;
}

/// Plays the API server, the DaemonSet controller and the garbage collector.
class FakeControlPlane {
 public:
  explicit FakeControlPlane(ClusterSnapshot& snapshot) : snapshot_(snapshot) {
    for (const auto& [key, object] : snapshot.objects()) {
      if (key.first == kube::controller_revisions)
        last_revision_number_ = std::max(last_revision_number_, number_at(object->body, {"revision"}));
    }
  }

  /// Returns whether anything was written.
  bool write_pools() {
    bool wrote = false;
    for (const auto& [name, pool] : snapshot_.pools()) {
      if (is_at_rest(*pool)) continue;
      write(*pool);
      wrote = true;
    }
    return wrote;
  }

  bool write_operands(std::set<ObjectKey>& restarted) {
    bool wrote = false;
    for (const auto& [name, set] : snapshot_.operand_sets()) {
      if (is_at_rest(*set)) continue;
      write(*set);
      wrote = true;
      // The server may find that a rewritten template is the one that it has.
      if (set->write.restarts_operand &&
          stack::template_of(snapshot_.object(set->kind, name)->body) != stack::template_of(set->live->body))
        restarted.emplace(set->kind, name);
    }
    return wrote;
  }

  /// Reads the GPU pods of the nodes that would look at theirs before they change pool or driver.
  Result<void> read_workloads(const NodeWorkloadsReader& read, WallTime now) {
    std::set<std::string> asking;
    for (const auto& [name, facts] : snapshot_.nodes()) {
      const PodPtr pod = driver_pod(facts);
      if (gpu_pods_.contains(name) || (pod && pod->ready) || holds_slot(*facts.node)) continue;
      if (next_step(facts, {.now = now}).read == PodRead::fresh) asking.insert(name);
    }
    if (asking.empty()) return {};
    return read(asking, /*draining=*/false).map([&](const NodeWorkloads& found) {
      for (const std::string& name : asking) gpu_pods_[name];
      for (const WorkloadPtr& pod : found.workloads) {
        if (pod->uses_gpu || pod->uses_nvidia_device) gpu_pods_[pod->node].push_back(pod);
      }
    });
  }

  bool label_nodes(WallTime now) {
    static const std::vector<WorkloadPtr> no_pods;
    bool wrote = false;
    for (const auto& [name, facts] : snapshot_.nodes()) {
      if (report_of(facts).holds_slot) continue;
      const auto* pods = gpu_pods_.contains(name) ? &gpu_pods_.at(name) : &no_pods;
      const NodeStep step = next_step(facts, {.now = now, .workloads = pods, .workloads_read = PodRead::fresh});
      if (step.edit.empty()) continue;
      snapshot_.apply({std::make_shared<const Node>(step.edit.applied())});
      wrote = true;
    }
    return wrote;
  }

 private:
  static bool is_observed(const Object& set) {
    return number_at(set.body, {"status", "observedGeneration"}) >= set.generation;
  }

  static bool is_at_rest(const DaemonSetChange& set) {
    return set.write.action == DaemonSetWrite::Action::none && (!set.live || is_observed(*set.live));
  }

  void write(const DaemonSetChange& pool) {
    switch (pool.write.action) {
      case DaemonSetWrite::Action::create:
        return create(pool);
      case DaemonSetWrite::Action::orphan:
      case DaemonSetWrite::Action::remove:
      case DaemonSetWrite::Action::remove_after_pods:
        change_pods([&](const Pod& pod) { return pod.daemon_set_uid == pool.live->uid; }, Object());
        return snapshot_.apply({pool.live, true});
      case DaemonSetWrite::Action::none:
        return store(*pool.live);
      default:
        return patch(pool);
    }
  }

  void create(const DaemonSetChange& pool) {
    Object set{.kind = pool.kind, .name = pool.name, .uid = "planned-" + pool.name, .generation = 1};
    set.body = pool.write.body;
    set.body["metadata"]["annotations"][template_generation_annotation] = "1";
    const std::string app = text_at(set.body, {"spec", "selector", "matchLabels", "app"});
    change_pods([&](const Pod& pod) { return pod.daemon_set_uid.empty() && pod.app == app; }, set);
    store(std::move(set));
  }

  void patch(const DaemonSetChange& pool) {
    Object set = *pool.live;
    set.body = set.body.patch(pool.write.body);
    if (at(set.body, {"spec"}) != at(pool.live->body, {"spec"})) ++set.generation;
    store(std::move(set));
  }

  void change_pods(const std::function<bool(const Pod&)>& chosen, const Object& new_set) {
    for (const auto& [name, facts] : snapshot_.nodes()) {
      for (const PodPtr& pod : facts.pods) {
        if (pod->role != Pod::Role::driver || !chosen(*pod)) continue;
        Pod changed = *pod;
        changed.daemon_set = new_set.name;
        changed.daemon_set_uid = new_set.uid;
        changed.template_generation = 0;
        snapshot_.apply({std::make_shared<const Pod>(std::move(changed))});
      }
    }
  }

  void store(Object set) {
    Json& pod_template = set.body["spec"]["template"];
    if (auto known = known_template(set.uid, pod_template)) {
      pod_template = std::move(*known);
    }
    add_revision(set);
    set.body["metadata"]["uid"] = set.uid;
    set.body["metadata"]["generation"] = set.generation;
    set.body["status"]["observedGeneration"] = set.generation;
    snapshot_.apply({std::make_shared<const Object>(std::move(set))});
  }

  /// A revert finds its old revision again, so the nodes that never left it need nothing.
  std::optional<Json> known_template(const std::string& set_uid, const Json& wanted) const {
    const auto bare = [](Json pod_template) {
      pod_template["spec"].erase("nodeSelector");
      return without_defaults(with_scheduling_gate(std::move(pod_template), false));
    };
    std::optional<Json> known;
    for (const auto& [key, object] : snapshot_.objects()) {
      if (key.first != kube::controller_revisions) continue;
      const ControllerRevision revision(object);
      if (revision.daemon_set_uid != set_uid || bare(revision.pod_template) != bare(wanted)) continue;
      known = with_scheduling_gate(revision.pod_template, has_scheduling_gate(wanted));
      (*known)["spec"]["nodeSelector"] = at(wanted, {"spec", "nodeSelector"});
      if (*known == revision.pod_template) return known;
    }
    return known;
  }

  void add_revision(const Object& set) {
    Json pod_template = at(set.body, {"spec", "template"});
    const std::string hash = fingerprint(to_text(pod_template));
    const std::string name = fmt::format("{}-{}", set.name, hash);
    pod_template["$patch"] = "replace";
    const Json owner{{"kind", "DaemonSet"}, {"name", set.name}, {"uid", set.uid}, {"controller", true}};
    const Json metadata{{"name", name},
                        {"uid", name},
                        {"labels", {{label::revision_hash, hash}}},
                        {"ownerReferences", Json::array({owner})}};
    snapshot_.apply(
        {std::make_shared<const Object>(Object{.kind = kube::controller_revisions,
                                               .name = name,
                                               .uid = name,
                                               .body = {{"metadata", metadata},
                                                        {"revision", ++last_revision_number_},
                                                        {"data", {{"spec", {{"template", pod_template}}}}}}})});
  }

  ClusterSnapshot& snapshot_;
  std::int64_t last_revision_number_ = 0;
  std::map<std::string, std::vector<WorkloadPtr>> gpu_pods_;  // by node
};

}  // namespace

Result<std::set<ObjectKey>> dry_run(ClusterSnapshot& snapshot, const NodeWorkloadsReader& read, WallTime now) {
  FakeControlPlane control_plane(snapshot);
  std::set<ObjectKey> restarted;
  for (int round = 0; round < most_rounds; ++round) {
    snapshot.resolve();
    if (auto known = control_plane.read_workloads(read, now); !known) return failure(known.error());
    if (!control_plane.label_nodes(now) && !control_plane.write_pools() && !control_plane.write_operands(restarted))
      return restarted;
  }
  return failure("the controller's rules do not come to rest for this cluster, so nothing can be foretold");
}

}  // namespace gpufleet::reports
