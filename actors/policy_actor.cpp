#include "actors/shell.hpp"
#include "actors/status_writer.hpp"

namespace gpufleet::actors {
namespace {

/// The only writer of one RolloutPolicy's status. Its upgrade actor works the status out, and hears what is stored.
class PolicyLogic {
 public:
  PolicyLogic(const Self<PolicyActor>& self, const ContextPtr& context, UpgradeActor upgrader)
      : context_(context),
        upgrader_(std::move(upgrader)),
        writer_(context, self.executor(), rules::rollout_policies, [this] { act(); }) {}

  void on(const PolicyChanged& message) {
    writer_.observe(message.policy);
    act();
  }

  void on(const PolicyStatusChanged& message) {
    wanted_ = rules::rollout::policy_status_json(message.status, wanted_.is_null() ? writer_.status() : wanted_,
                                                 context_->transport.wall_now());
    act();
  }

 private:
  void act() {
    const rules::ObjectPtr& policy = writer_.latest();
    if (std::exchange(told_version_, policy->version) != policy->version) tell(upgrader_, PolicyStatusStored{policy});
    if (wanted_.is_null() || !writer_.ready()) return;
    Json patch = rules::rollout::status_patch(writer_.status(), wanted_, last_);
    if (patch.is_null()) return;
    writer_.write(std::move(patch), [this, sent = std::make_shared<const Json>(wanted_)](const Json& stored) {
      // With hundreds of drivers a status is large, and one that was stored whole need not be remembered.
      last_ = *sent == stored ? rules::rollout::LastStatusWrite{} : rules::rollout::LastStatusWrite{*sent, stored};
    });
  }

  ContextPtr context_;
  UpgradeActor upgrader_;
  StatusWriter writer_;
  Json wanted_;
  rules::rollout::LastStatusWrite last_;
  std::uint64_t told_version_ = 0;
};

}  // namespace

PolicyActor spawn_policy(const ContextPtr& context, const UpgradeActor& upgrader) {
  return spawn_shell<PolicyLogic, PolicyActor>(OnFault::carry_on, context, upgrader);
}

}  // namespace gpufleet::actors
