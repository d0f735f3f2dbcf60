#pragma once

#include "rules/applier/apply_step.hpp"

namespace gpufleet::rules {

/// The applier's sets, and which of them its next step must look at. So one object costs no work for unrelated sets.
class SetRegister {
 public:
  /// What `next_apply_step` needs in order to decide as it would with everything.
  struct Due {
    std::map<std::string, ManagedSet> sets;
    std::set<ObjectKey> objects;  // all that those sets hold, and those that no set holds and that have changed
  };

  void put(const std::string& name, ManagedSet set);
  void erase(const std::string& name);
  /// Something about this object has changed. A set that prunes sees an object only after this.
  void touch(const ObjectKey& key) { due_objects_.insert(key); }
  void touch_all_sets();

  Due take_due();

 private:
  std::map<std::string, ManagedSet> sets_;
  std::map<ObjectKey, std::set<std::string>> holders_;
  std::set<std::string> pruning_;
  std::set<std::string> due_sets_;
  std::set<ObjectKey> due_objects_;
};

}  // namespace gpufleet::rules
