#pragma once

#include "tests/sim/query.hpp"

namespace gpufleet::sim {

/// What a controller is sure to have acted on. It may or may not know of anything later.
struct Horizon {
  std::uint64_t version = 0;
  std::uint64_t workloads_version = 0;  // of its watch on the pods of all namespaces
  Duration time{};
};

/// The sender of a request, as it was when it sent it.
struct Caller {
  std::string_view identity;
  Horizon horizon;
  bool synced = false;  // it has been given every list in this term
};

kube::Response refusal(int code, std::string_view reason, std::string_view message = {});

/// Answers requests from the store, at once and without faults.
class ApiServer {
 public:
  ApiServer(Run& run, Store& store) : run_(run), store_(store) {}

  struct Answer {
    kube::Response response;
    std::optional<std::uint64_t> listed_at;  // set by the last page of a list
  };
  Answer handle(const kube::Request& request, const Query& query, const Caller& caller);
  /// Appends the watch event, if any, that a change is to this query.
  static void append_event(std::string& text, const Query& query, const Version& change);

  /// Set while a controller's request changes the store.
  const Caller* caller() const { return caller_; }

  /// Told before each write but the Lease's.
  std::vector<std::function<void(const kube::Request&, const Query&, const Caller&)>> write_observers;
  /// The PodDisruptionBudget: so many pods labelled app=guarded must stay.
  int min_available = 0;
  /// Lists come in short pages, and as stale as their parameters allow.
  bool awkward_lists = false;

 private:
  Answer list(const Query& query);
  kube::Response write(const kube::Request& request, const Query& query);
  kube::Response create(const Query& query, Json body);
  kube::Response change(const kube::Request& request, const Query& query, const Version& old, Json body);
  kube::Response evict(const Version& pod);

  Run& run_;
  Store& store_;
  const Caller* caller_ = nullptr;
};

}  // namespace gpufleet::sim
