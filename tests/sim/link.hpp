#pragma once

#include "tests/sim/api_server.hpp"

namespace gpufleet::sim {

/// How likely each fault of the network and the server is. All zero is fair weather.
struct Weather {
  /// Each seed has its own few kinds of fault, which finds more than a little of everything does.
  static Weather draw(Random& random);

  // For each request.
  double slow = 0;
  double conflict = 0;
  double throttled = 0;
  double server_error = 0;
  double refused = 0;
  double lost = 0;
  double answer_lost = 0;
  double applied_late = 0;
  // For each delivery to a watch.
  double delayed = 0;
  double repeated = 0;
  double split = 0;
  double broken = 0;
  double expired = 0;
};

/// One controller's connection to the API server, with its faults. It also knows what has been delivered.
class Link final : public kube::Transport {
 public:
  Link(Run& run, Store& store, ApiServer& server, const Weather& weather, std::string identity);

  Handle send(kube::Request request, Done done) override;
  Handle stream(kube::Request request, Data data, Done done) override;
  Handle after(Duration delay, std::function<void()> task) override;
  void cancel(Handle handle) override;
  SteadyTime steady_now() const override { return SteadyTime(std::chrono::hours(1)) + run_.now(); }
  WallTime wall_now() const override { return run_.wall_now(); }
  double jitter() override { return run_.random.fraction(); }

  /// Loses every request and holds back every watch for so long.
  void cut(Duration duration) { cut_until_ = run_.now() + duration; }
  bool is_cut() const { return run_.now() < cut_until_; }
  /// Nothing more is sent or received, but what was sent may still arrive. Posted work runs, to free its memory.
  void close();
  /// Forgets what was delivered, as the controller does between terms.
  void begin_term();
  /// To be called when no actor has work, before the clock moves on to `next`.
  void actors_idle(Duration next);
  /// Whether the controller has acted on every change, and has no request under way.
  bool informed() const;

 private:
  struct Call {
    Done done;
    Data data;
    std::function<void()> task;
    bool busy = false;  // the controller has work pending until it ends
  };
  struct Exchange {
    Handle handle;
    kube::Request request;
    Query query;
    Caller caller;
    Duration deadline;
  };
  using ExchangePtr = std::shared_ptr<const Exchange>;
  struct Watch {
    ExchangePtr exchange;
    std::size_t position = 0;  // in its table's log
    bool due = false;
  };
  /// How far one list and its watches have got.
  struct Feed {
    const Table* table = nullptr;
    bool all_workloads = false;
    std::size_t position = 0;
  };

  ExchangePtr open(kube::Request request, Call call);
  std::optional<Call> take(Handle handle);
  Duration latency();
  bool strikes(double probability, std::string_view fault, const Exchange& exchange);
  bool turned_away(const ExchangePtr& exchange);
  void serve(const ExchangePtr& exchange);
  void answer(const ExchangePtr& exchange, Duration delay, ApiServer::Answer answer);
  void time_out(const ExchangePtr& exchange);

  void begin_watch(const ExchangePtr& exchange);
  void wake(Watch& watch);
  void deliver(Handle handle, std::size_t end);
  void end_watch(Handle handle);
  void pass(Handle handle, std::string_view text);
  void finish(Handle handle, kube::Response response);
  void delivered(const Query& query, std::size_t position);
  bool synced() const;

  Run& run_;
  Store& store_;
  ApiServer& server_;
  const Weather& weather_;
  std::string identity_;
  Handle handles_ = 0;
  std::map<Handle, Call> calls_;
  std::map<Handle, Watch> watches_;
  std::map<std::string, Feed> feeds_;
  Horizon horizon_;
  int busy_ = 0;
  Duration retrying_until_{};
  Duration cut_until_{};
  bool closed_ = false;
};

}  // namespace gpufleet::sim
