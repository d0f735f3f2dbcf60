#include "informers/node_pod_lister.hpp"

#include <fmt/format.h>

#include "kube/api/response.hpp"
#include "kube/http/escape.hpp"
#include "kube/model/resource.hpp"

namespace gpufleet::informers {
namespace {

constexpr int most_consistent_lists = 2;

/// The cache is behind the version (504) or past it (410). Any other timeout is also worth a consistent list.
bool cache_cannot_serve(const kube::Response& response) {
  if (response.ok()) return false;
  const kube::ApiError error = kube::error_of(response);
  return error.status == 504 || error.kind == kube::ApiError::Kind::expired;
}

}  // namespace

NodePodLister::NodePodLister(kube::Gateway& gateway, std::shared_ptr<PodProgress> progress)
    : gateway_(gateway), progress_(std::move(progress)) {}

void NodePodLister::start() {
  progress_->listen([weak = weak_from_this()] {
    const auto self = weak.lock();
    if (self) self->release_cached();
    return self != nullptr;
  });
}

std::string NodePodLister::selector_for(const std::string& node) {
  return "fieldSelector=" + kube::escape("spec.nodeName=" + node);
}

void NodePodLister::list(Order order) {
  // To the server, version 0 means any age at all.
  if (order.not_before == 0U) order.not_before.reset();
  if (order.not_before && *order.not_before <= progress_->version()) return send_cached(std::move(order));
  // A node that is cordoned, and so names a version, goes before those that are in service.
  const auto in_service = [](const Order& other) { return !other.not_before; };
  const auto place = order.not_before ? std::find_if(waiting_.begin(), waiting_.end(), in_service) : waiting_.end();
  waiting_.insert(place, std::move(order));
  send_consistent();
}

void NodePodLister::send_cached(Order order) {
  if (!order.wanted()) return;
  kube::Request request{.path = fmt::format("{}?{}&resourceVersion={}&resourceVersionMatch=NotOlderThan",
                                            kube::pods.path(), selector_for(order.node), order.not_before.value_or(0)),
                        .sink = order.sink};
  gateway_.send(std::move(request), kube::Lane::urgent,
                [weak = weak_from_this(), sent = std::move(order)](kube::Response response) mutable {
                  const auto self = weak.lock();
                  if (!self) return;
                  if (!cache_cannot_serve(response)) return sent.done(std::move(response));
                  sent.not_before.reset();
                  self->list(std::move(sent));
                });
}

void NodePodLister::release_cached() {
  const std::uint64_t reached = progress_->version();
  for (auto order = waiting_.begin(); order != waiting_.end();) {
    if (order->not_before.value_or(UINT64_MAX) > reached) {
      ++order;
      continue;
    }
    send_cached(std::move(*order));
    order = waiting_.erase(order);
  }
}

void NodePodLister::send_consistent() {
  while (consistent_running_ < most_consistent_lists && !waiting_.empty()) {
    Order order = std::move(waiting_.front());
    waiting_.pop_front();
    if (!order.wanted()) continue;
    ++consistent_running_;
    gateway_.send({.path = kube::pods.path() + "?" + selector_for(order.node), .sink = std::move(order.sink)},
                  kube::Lane::urgent, [weak = weak_from_this(), done = std::move(order.done)](kube::Response response) {
                    const auto self = weak.lock();
                    if (!self) return;
                    --self->consistent_running_;
                    done(std::move(response));
                    self->send_consistent();
                  });
  }
}

}  // namespace gpufleet::informers
