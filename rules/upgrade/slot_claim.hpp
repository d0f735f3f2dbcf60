#pragma once

#include "rules/upgrade/node_step.hpp"

namespace gpufleet::rules {

/// What one node has told the keepers of budgets, and what it must count against them beyond what the Node shows:
/// a grant that it has not used, and requests that may yet be applied.
class SlotClaim {
 public:
  /// A write that is under way, or whose outcome is unknown. It can apply only while the node has this version.
  struct OpenWrite {
    std::uint64_t version = 0;
    bool takes_slot = false;
    bool in_place = false;
  };
  /// What the node's writer is in the middle of.
  struct Activity {
    bool deleting_pod = false;
    bool backing_off = false;
    std::optional<std::string> blocking_pdb;  // unset while its pods are not being read
  };
  struct Notice {
    std::string driver;
    std::optional<NodeReport> report;  // unset: the node no longer concerns this driver
  };

  /// The driver gets a report next time, even one that says nothing new.
  void owe(const std::string& driver) { reported_[driver].reset(); }
  /// A grant for an earlier assignment is answered, but is no slot.
  void receive_grant(const std::string& driver, bool current);
  void set_granted(bool granted) { granted_ = granted; }
  bool use_grant() { return std::exchange(granted_, false); }

  /// Returns what to restore once the outcome of this write is certain.
  std::optional<OpenWrite> open(const NodeStep& step);
  void restore(const std::optional<OpenWrite>& earlier) { open_write_ = earlier; }
  /// Whether a write may yet apply to the node, as it is now.
  bool has_open_write(const Node& node);

  NodeReport report(const NodeFacts& facts, const Activity& activity);
  /// What is new for its own driver, and for any other whose slot it holds or whose DaemonSet must wait for it.
  std::vector<Notice> notices(NodeReport report, const std::string& own_driver,
                              const std::function<bool(const std::string&)>& driver_exists);
  /// The drivers that count the node.
  std::vector<std::string> drivers() const;

 private:
  std::map<std::string, std::optional<NodeReport>> reported_;  // by driver; unset if one is owed
  std::string slot_;                                           // the driver whose slot it has
  std::string granter_;                                        // whose grant is still to be answered
  std::string blocking_pdb_;
  std::optional<OpenWrite> open_write_;
  bool granted_ = false;
};

}  // namespace gpufleet::rules
