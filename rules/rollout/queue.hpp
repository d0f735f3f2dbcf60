#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace gpufleet::rules::rollout {

/// The domains of one policy that have nodes in flight, and how many each has.
using ActiveDomains = std::map<std::string, std::int64_t>;

struct DomainLimit {
  const ActiveDomains* active = nullptr;
  std::int64_t most = 1;

  bool full() const { return std::ssize(*active) >= most; }
};

/// One driver's waiting nodes in the order of admission. Nodes that share every topology's domain form a group.
/// Groups go in this order: in a domain with nodes in flight, begun earlier, with fewer busy nodes, by name.
/// Within a group, idle nodes go first, then by name. No operation looks at more groups than are in active domains.
class Queue {
 public:
  using Domains = std::vector<std::string>;  // one for each topology, in the order of the limits
  struct Place {
    bool busy = false;
    std::string name;
    std::string uid;
    bool operator<(const Place& other) const {
      return std::tie(busy, name, uid) < std::tie(other.busy, other.name, other.uid);
    }
  };

  void insert(const Domains& domains, const Place& place);
  void erase(const Domains& domains, const Place& place);
  /// Notes that a node of the group has started, so that the group is finished before another is begun.
  void begin(const Domains& domains);
  void forget_begun();

  /// The first node that opens no domain beyond the limits, or null.
  const Place* first(const std::vector<DomainLimit>& limits) const;
  std::int64_t size() const { return size_; }
  std::int64_t groups() const { return std::ssize(groups_); }

 private:
  struct Group {
    std::set<Place> places;
    std::int64_t busy = 0;
  };
  using Rank = std::tuple<bool, std::int64_t, Domains>;

  Rank rank(const Domains& domains) const;
  void list(const Domains& domains);
  void unlist(const Domains& domains);

  std::map<Domains, Group> groups_;
  std::set<Rank> ranking_;
  std::map<std::pair<std::size_t, std::string>, std::set<Rank>> by_domain_;  // by topology and domain
  std::set<Domains> begun_;
  std::int64_t size_ = 0;
};

}  // namespace gpufleet::rules::rollout
