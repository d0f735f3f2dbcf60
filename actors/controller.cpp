#include "actors/controller.hpp"

#include "actors/shell.hpp"
#include "kube/model/resource.hpp"

namespace gpufleet::actors {
namespace {

caf::actor_system_config& configure(caf::actor_system_config& config, int threads) {
  // The default, work stealing, spins while idle and sizes itself by the host's cores.
  config.set("scheduler.policy", caf::atom("sharing"));
  config.set("scheduler.max-threads", threads);
  config.set("scheduler.max-throughput", 256);
  return config;
}

bool is_support(const rules::Update& update) {
  const auto* object = std::get_if<rules::ObjectPtr>(&update.object);
  if (object == nullptr) return false;
  // Any ConfigMap, so that one which loses its label is noticed.
  const kube::Resource kind = (*object)->kind;
  return kind == kube::config_maps || kind == kube::service_accounts || kind.api_version == kube::rbac_api ||
         kind == kube::security_context_constraints;
}

/// Where the informers deliver. They start before the actors, which need them, so this is filled in afterwards.
struct Inbox {
  std::mutex mutex;
  OwnershipActor ownership;
  SupportActor support;
  std::atomic<bool> synced = false;

  void deliver(std::vector<rules::Update> updates) {
    Updates for_support;
    std::copy_if(updates.begin(), updates.end(), std::back_inserter(for_support.updates), is_support);
    const std::lock_guard lock(mutex);
    if (!for_support.updates.empty()) tell(support, std::move(for_support));
    tell(ownership, Updates{std::move(updates)});
  }

  void deliver(Freshness freshness) {
    const std::lock_guard lock(mutex);
    if (freshness.fresh && !synced.exchange(true)) spdlog::info("all lists are complete");
    if (freshness.fresh) tell(support, freshness);
    tell(ownership, freshness);
  }
};

}  // namespace

struct Runtime::State {
  explicit State(int threads) : system(configure(config, threads)) {}
  caf::actor_system_config config;
  caf::actor_system system;
};

Runtime::Runtime(int threads) : state_(std::make_unique<State>(threads)) {}
Runtime::~Runtime() = default;

caf::actor_system& Runtime::system() {
  return state_->system;
}

void Context::emit(const rules::EventSubject& subject, const rules::Event& event) const {
  gateway->send({.method = "POST",
                 .path = kube::events.path("default"),
                 .body = to_text(rules::event_json(subject, event, transport.wall_now()))},
                kube::Lane::bulk, [](const kube::Response& response) {
                  if (!response.ok()) spdlog::debug("cannot record an event: {}", kube::describe(response));
                });
}

struct Controller::State {
  std::shared_ptr<Inbox> inbox = std::make_shared<Inbox>();
  std::unique_ptr<informers::Informers> informers;
  ContextPtr context;
};

Controller::Controller(caf::actor_system& system, kube::Transport& transport, metrics::Metrics& metrics,
                       ControllerOptions options)
    : state_(std::make_unique<State>()) {
  const auto inbox = state_->inbox;
  const std::lock_guard lock(inbox->mutex);
  informers::Sink sink{[inbox](std::vector<rules::Update> updates) { inbox->deliver(std::move(updates)); },
                       [inbox](bool fresh) { inbox->deliver(Freshness{fresh}); }};
  state_->informers =
      std::make_unique<informers::Informers>(transport, metrics, options.operator_namespace, std::move(sink));
  auto gateway = std::make_shared<kube::Gateway>(transport, std::move(options.gateway));
  auto workloads = std::make_shared<informers::WorkloadReader>(transport, *gateway, *state_->informers);
  state_->context = std::make_shared<const Context>(
      Context{system, transport, metrics, std::move(options.operator_namespace), std::move(options.manager_image),
              std::move(gateway), std::move(workloads)});
  inbox->support = spawn_support(state_->context);
  inbox->ownership = spawn_ownership(state_->context, inbox->support);
}

Controller::~Controller() {
  state_->context->gateway->close();
  Inbox& inbox = *state_->inbox;
  const std::lock_guard lock(inbox.mutex);
  dismiss(std::exchange(inbox.ownership, nullptr));
  dismiss(std::exchange(inbox.support, nullptr));
}

bool Controller::synced() const {
  return state_->inbox->synced;
}

void Controller::ping(std::function<void()> answered) {
  state_->context->transport.post([inbox = state_->inbox, answered = std::move(answered)] {
    const Ping ping{std::shared_ptr<void>(nullptr, [answered](void* /*nothing*/) { answered(); })};
    const std::lock_guard lock(inbox->mutex);
    tell(inbox->ownership, ping);
    tell(inbox->support, ping);
  });
}

}  // namespace gpufleet::actors
