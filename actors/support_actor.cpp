#include "actors/shell.hpp"
#include "kube/model/resource.hpp"
#include "rules/applier/drift.hpp"

namespace gpufleet::actors {
namespace {

/// The only writer of the ServiceAccounts, RBAC, ConfigMaps and SCCs of driver pods, which pools may share.
/// Their owner references remove them.
class SupportLogic {
 public:
  SupportLogic(Self<SupportActor> self, ContextPtr context)
      : self_(self), context_(std::move(context)), alarm_(context_->transport) {}

  void on(Ensure ensure) {
    if (ensure.rendered) {
      pools_[ensure.pool] = {std::move(ensure.rendered), std::move(ensure.done)};
    } else {
      pools_.erase(ensure.pool);
    }
    changed();
  }

  void on(const Updates& message) {
    for (const auto& update : message.updates) {
      const auto& object = std::get<rules::ObjectPtr>(update.object);
      Item& item = items_[{object->kind, object->name}];
      const bool current = !item.live || object->version >= item.live->version;
      if (update.gone ? item.live && item.live->uid == object->uid : current)
        item.live = update.gone ? nullptr : object;
      item.watched = !update.gone;
    }
    changed();
  }

  /// An object that was made and deleted while a watch was down is never reported, so an answer is no proof then.
  void on(Freshness /*freshness*/) {
    for (auto& [key, item] : items_) {
      if (!item.watched) item.live = nullptr;
    }
    changed();
  }

  void on(const Ping& /*ping*/) {}

 private:
  using Key = std::pair<kube::Resource, std::string>;
  struct Pool {
    std::shared_ptr<const rules::Rendered> rendered;
    std::function<void(Result<void>)> done;
    std::optional<Result<void>> told;
  };
  struct Item {
    rules::ObjectPtr live;
    bool watched = false;  // the watch has shown it
    bool wanted = false;
    bool busy = false;
    std::string error;
    bool backing_off = false;
    /// What the server made of the last write. If that is not what was sent, writing again would not help.
    Json sent;
    Json stored;
  };

  void changed() {
    flush_.request(self_, [this] { settle(); });
  }

  void settle() {
    for (auto& [key, item] : items_) item.wanted = false;
    for (auto& [name, pool] : pools_) {
      std::optional<Result<void>> outcome = Result<void>{};
      for (const auto& [kind, wanted] : pool.rendered->support) {
        const Key key{kind, text_at(wanted, {"metadata", "name"})};
        // The server refuses a binding to a role that it does not have yet. Roles are listed first.
        const bool binds = kind == kube::role_bindings || kind == kube::cluster_role_bindings;
        if ((binds && !(outcome && *outcome)) || ensure(key, wanted)) continue;
        if (const std::string& error = items_[key].error; !error.empty()) outcome = failure(error);
        if (outcome && *outcome) outcome.reset();
      }
      const auto text = [](const Result<void>& result) { return result ? "" : result.error().message(); };
      if (outcome && (!pool.told || text(*pool.told) != text(*outcome))) pool.done(pool.told.emplace(*outcome));
    }
    std::erase_if(items_,
                  [](const auto& entry) { return !entry.second.live && !entry.second.wanted && !entry.second.busy; });
  }

  /// Returns whether the object is in place.
  bool ensure(const Key& key, const Json& wanted) {
    Item& item = items_[key];
    // Of two pools that want one object, the first decides, so that they cannot take turns overwriting it.
    if (std::exchange(item.wanted, true)) return item.live && !item.busy && item.error.empty();
    if (item.live &&
        (!rules::has_drifted(wanted, item.live->body) || (item.sent == wanted && item.stored == item.live->body))) {
      item.error.clear();
      return true;
    }
    if (item.busy || item.backing_off) return false;
    item.busy = true;
    item.sent = wanted;
    item.stored = nullptr;
    context_->gateway->send(
        {.method = "PATCH",
         .path = key.first.path(context_->operator_namespace, key.second) + "?fieldManager=gpufleet&force=true",
         .body = to_text(wanted),
         .content_type = kube::apply_patch_type},
        kube::Lane::urgent, self_.later([this, key](const kube::Response& response) { on_applied(key, response); }));
    return false;
  }

  void on_applied(const Key& key, const kube::Response& response) {
    Item& item = items_[key];
    item.busy = false;
    const auto stored =
        response.ok() ? informers::decode_object(key.first, response.body) : failure(kube::describe(response));
    if (stored) {
      if (!item.live || (*stored)->version > item.live->version) item.live = *stored;
      item.stored = (*stored)->body;
      item.error.clear();
      failures_ = 0;
    } else {
      // Trouble that passes by itself is no error of the driver's.
      const bool refused = response.status >= 400 && response.status < 500 && response.status != 429;
      const std::string error = fmt::format("{} {}: {}", key.first.kind, key.second, stored.error().message());
      if (refused && std::exchange(item.error, error) != error) spdlog::warn("cannot write {}", error);
      item.backing_off = true;
      if (!alarm_.is_set()) alarm_.set(self_, back_off(context_->transport, ++failures_), [this] { retry(); });
    }
    changed();
  }

  void retry() {
    for (auto& [key, item] : items_) item.backing_off = false;
    settle();
  }

  Self<SupportActor> self_;
  ContextPtr context_;
  std::map<std::string, Pool> pools_;
  std::map<Key, Item> items_;
  int failures_ = 0;
  Alarm alarm_;
  Flush flush_;
};

}  // namespace

SupportActor spawn_support(const ContextPtr& context) {
  return spawn_shell<SupportLogic, SupportActor>(context->system, OnFault::exit, context);
}

}  // namespace gpufleet::actors
