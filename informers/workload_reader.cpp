#include <fmt/format.h>

#include <set>

#include "base/backoff.hpp"
#include "informers/decode.hpp"
#include "informers/lookups.hpp"
#include "informers/node_pod_lister.hpp"
#include "informers/store.hpp"
#include "informers/watcher.hpp"
#include "informers/workloads.hpp"
#include "kube/api/response.hpp"
#include "kube/model/resource.hpp"
#include "rules/upgrade/workload_lookups.hpp"

namespace gpufleet::informers {

/// What all readings of one WorkloadReader share.
struct ReaderParts {
  kube::Transport& transport;
  std::shared_ptr<NodePodLister> lister;
  std::shared_ptr<Lookups> lookups;
  std::atomic<bool> closed = false;
};

namespace {

/// The reading of one node. Apart from `end`, it lives on the transport's thread.
class NodeReading : public std::enable_shared_from_this<NodeReading> {
 public:
  using Answer = std::function<void(Result<Workloads>)>;

  NodeReading(std::shared_ptr<ReaderParts> parts, WorkloadReader::Query query, Answer answer)
      : parts_(std::move(parts)),
        query_(std::move(query)),
        answer_(std::move(answer)),
        pods_(decode, [this](const auto& /*changes*/) { settle(); }),
        watcher_(parts_->transport, pods_,
                 {.resource = "the pods of node " + query_.node,
                  .path = kube::pods.path(),
                  .selector = NodePodLister::selector_for(query_.node),
                  .quiet = true,
                  .progressed = [this](std::uint64_t version) { query_.not_before = version; },
                  .list = [this] { list(); }}) {}

  /// The gateway cannot take a request back, so its answer may outlive the reading.
  template <class Callback>
  auto while_wanted(Callback callback) {
    return [weak = weak_from_this(), callback](const auto& answer) {
      if (const auto self = weak.lock(); self && self->wanted()) callback(answer);
    };
  }

  void list() {
    if (!wanted()) return;
    listed_.clear();
    pods_.begin_list();
    // A list that is still under way holds the former reader weakly, and so adds nothing to this one.
    reader_ = std::make_shared<PageReader>(pods_);
    const std::weak_ptr reader = reader_;
    parts_->lister->list({query_.node, query_.not_before,
                          [weak = weak_from_this()] {
                            const auto self = weak.lock();
                            return self && self->wanted();
                          },
                          while_wanted([reader](std::string_view chunk) {
                            if (const auto current = reader.lock()) current->feed(chunk);
                          }),
                          while_wanted([this, reader](const kube::Response& response) {
                            if (!reader.expired()) on_list(response);
                          })});
  }

  void follow() {
    if (!std::exchange(following_, true) && !listed_.empty() && wanted()) watcher_.watch_from(listed_);
  }

  void end() {
    ended_ = true;
    parts_->transport.post([self = shared_from_this()] {
      self->watcher_.stop();
      if (self->retry_ != 0) self->parts_->transport.cancel(self->retry_);
    });
  }

  kube::Transport& transport() const { return parts_->transport; }

 private:
  enum class Question { claim_holds_gpu, daemon_set_missing };

  static Result<std::shared_ptr<rules::Workload>> decode(const View& object) {
    auto workload = workload_from(object);
    if (!workload) return failure(workload.error());
    return std::make_shared<rules::Workload>(std::move(*workload));
  }

  bool wanted() const { return !ended_ && !parts_->closed; }

  void on_list(const kube::Response& response) {
    const auto version = take_list(response);
    if (!version) return fail(fmt::format("cannot list the pods of node {}: {}", query_.node, version.error()));
    listed_ = *version;
    query_.not_before = std::max(query_.not_before.value_or(0), version_number(listed_));
    if (following_) watcher_.watch_from(listed_);
    settle();
  }

  Result<std::string> take_list(const kube::Response& response) {
    const auto reader = std::exchange(reader_, nullptr);
    if (!response.ok()) return failure(kube::describe(response));
    const auto page = reader->finish(response.body);
    if (!page) return failure(page.error());
    // The pod that cannot be read may be the one that uses the GPU.
    if (!page->problems.empty()) return failure(page->problems.front());
    pods_.end_list();
    return page->version;
  }

  /// Answers if all is known and differs from the last answer, and otherwise asks for what is missing.
  void settle() {
    if (!wanted() || listed_.empty() || retry_ != 0) return;
    Workloads workloads;
    for (const auto& [key, pod] : pods_.objects()) workloads.push_back(completed(pod));
    if (std::find(workloads.begin(), workloads.end(), nullptr) != workloads.end()) return;
    std::erase_if(facts_, [&](const auto& fact) {
      return std::none_of(workloads.begin(), workloads.end(),
                          [&](const auto& pod) { return pod->uid == std::get<0>(fact.first); });
    });
    const auto same = [](const auto& left, const auto& right) { return left == right || *left == *right; };
    if (answered_ && std::equal(workloads.begin(), workloads.end(), answered_->begin(), answered_->end(), same)) return;
    answered_ = workloads;
    answer_(std::move(workloads));
  }

  /// The pod with what was looked up, or null while something is still unknown.
  rules::WorkloadPtr completed(const rules::WorkloadPtr& pod) {
    bool known = true;
    const auto ask = [&](Question question, const std::string& name) {
      const auto fact = look_up(*pod, question, name);
      known = known && fact.has_value();
      return fact.value_or(false);
    };
    const rules::WorkloadPtr looked_up = rules::with_lookups(
        pod, query_.check_all_daemon_sets,
        {.claim_holds_gpu = [&](const std::string& name) { return ask(Question::claim_holds_gpu, name); },
         .daemon_set_missing = [&](const std::string& name) { return ask(Question::daemon_set_missing, name); }});
    return known ? looked_up : nullptr;
  }

  std::optional<bool> look_up(const rules::Workload& pod, Question question, const std::string& name) {
    const FactKey key{pod.uid, pod.phase, question, name};
    const auto [fact, is_new] = facts_.try_emplace(key);
    if (!is_new) return fact->second;
    auto answer = [weak = weak_from_this(), key](const Result<bool>& found) {
      if (const auto self = weak.lock(); self && self->wanted()) self->on_fact(key, found);
    };
    if (question == Question::claim_holds_gpu) {
      parts_->lookups->claim_holds_gpu(pod.namespace_name, name, std::move(answer));
    } else {
      parts_->lookups->daemon_set_missing(pod.namespace_name, name, std::move(answer));
    }
    return std::nullopt;
  }

  /// A pod's UID, its phase (a claim may be allocated only after the pod was first seen), and what is asked.
  using FactKey = std::tuple<std::string, rules::Phase, Question, std::string>;

  void on_fact(const FactKey& key, const Result<bool>& found) {
    if (!found) {
      facts_.erase(key);
      return fail(found.error().message());
    }
    facts_[key] = *found;
    settle();
  }

  void fail(std::string cause) {
    if (listed_.empty()) list_failed_ = true;
    if (retry_ != 0) return;
    retry_ = transport().after(failures_.add(transport().steady_now(), transport().jitter()), [this] {
      retry_ = 0;
      if (std::exchange(list_failed_, false)) return list();
      settle();
    });
    answered_.reset();
    answer_(failure(std::move(cause)));
  }

  std::shared_ptr<ReaderParts> parts_;
  WorkloadReader::Query query_;
  Answer answer_;
  Store<rules::Workload> pods_;
  Watcher watcher_;
  std::shared_ptr<PageReader> reader_;            // of the list that is under way
  std::map<FactKey, std::optional<bool>> facts_;  // unset while it is being asked
  std::optional<Workloads> answered_;
  std::string listed_;  // the list's resourceVersion; empty while there is no list
  FailureStreak failures_{read_backoff};
  kube::Transport::Handle retry_ = 0;
  bool list_failed_ = false;
  bool following_ = false;
  std::atomic<bool> ended_ = false;
};

class ReadingHandle final : public WorkloadReader::Subscription {
 public:
  explicit ReadingHandle(std::shared_ptr<NodeReading> reading) : reading_(std::move(reading)) {}
  ~ReadingHandle() override { reading_->end(); }
  ReadingHandle(const ReadingHandle&) = delete;
  ReadingHandle& operator=(const ReadingHandle&) = delete;

  void follow() override {
    reading_->transport().post([reading = reading_] { reading->follow(); });
  }

 private:
  std::shared_ptr<NodeReading> reading_;
};

}  // namespace

struct WorkloadReader::State : ReaderParts {};

WorkloadReader::WorkloadReader(kube::Transport& transport, kube::Gateway& gateway, const Informers& informers)
    : state_(new State{{transport, std::make_shared<NodePodLister>(gateway, informers.pod_progress()),
                        std::make_shared<Lookups>(gateway)}}) {
  transport.post([lister = state_->lister] { lister->start(); });
}

WorkloadReader::~WorkloadReader() {
  state_->closed = true;
}

std::unique_ptr<WorkloadReader::Subscription> WorkloadReader::read(Query query,
                                                                   std::function<void(Result<Workloads>)> answer) {
  auto reading = std::make_shared<NodeReading>(state_, std::move(query), std::move(answer));
  state_->transport.post([reading] { reading->list(); });
  return std::make_unique<ReadingHandle>(std::move(reading));
}

}  // namespace gpufleet::informers
