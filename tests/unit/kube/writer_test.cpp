#include "kube/api/writer.hpp"

#include <gmock/gmock.h>

#include "base/json.hpp"
#include "tests/support/manual_transport.hpp"

namespace gpufleet::kube {
namespace {

using namespace std::chrono_literals;

struct Thing {
  std::string uid;
  std::uint64_t version = 0;
};

/// Work waits until the test runs it, as it would in a mailbox.
struct HeldWork final : Executor {
  void post(std::function<void()> work) const override { waiting.push_back(std::move(work)); }
  void run() const {
    for (const auto& work : std::exchange(waiting, {})) work();
  }
  mutable std::vector<std::function<void()>> waiting;
};

class AWriter : public testing::Test {
 protected:
  AWriter() { writer->observe(thing(5)); }

  static std::shared_ptr<const Thing> thing(std::uint64_t version) {
    return std::make_shared<Thing>(Thing{"u", version});
  }
  static Result<std::shared_ptr<const Thing>> decode(std::string_view text) {
    const Json json = Json::parse(text, nullptr, false);
    if (!json.is_object()) return failure("it is no object");
    return std::make_shared<Thing>(
        Thing{text_at(json, {"uid"}), static_cast<std::uint64_t>(number_at(json, {"version"}))});
  }

  void send(const char* method = "PATCH") {
    writer->send({.method = method, .path = "/thing"}, Lane::urgent, [this](const auto& failed, const auto& object) {
      error = failed;
      answered = object;
    });
  }
  void answer(int status, const char* body = "") {
    transport.answer({.status = status, .body = body});
    mailbox->run();
  }
  void pass(Duration span) {
    transport.advance(span);
    mailbox->run();
  }

  support::ManualTransport transport;
  int restores = 0;
  Gateway gateway{transport, {.restored = [this](const std::string& /*evidence*/) { ++restores; }}};
  std::shared_ptr<HeldWork> mailbox = std::make_shared<HeldWork>();
  int changes = 0;
  std::optional<ApiError> error;
  std::shared_ptr<const Thing> answered;
  std::optional<Writer<Thing>> writer{
      std::in_place, transport, gateway, mailbox,
      Writer<Thing>::Options{.decode = decode, .changed = [this] { ++changes; }, .follows_one_uid = true}};
};

TEST_F(AWriter, HasOneRequestInFlightAndKeepsItsAnswerOverAnOlderEvent) {
  send();
  EXPECT_THROW(send(), CheckFailed);
  answer(200, R"({"uid": "u", "version": 7})");
  EXPECT_TRUE(writer->ready());
  EXPECT_EQ(changes, 1);
  writer->observe(thing(6));
  EXPECT_EQ(writer->latest()->version, 7U);
}

TEST_F(AWriter, KeepsANewerEventOverItsAnswer) {
  send();
  writer->observe(thing(8));
  answer(200, R"({"uid": "u", "version": 7})");
  EXPECT_EQ(writer->latest()->version, 8U);
  EXPECT_EQ(answered->version, 7U) << "someone else's edit must not pass for the result of this write";
  EXPECT_EQ(restores, 0);
}

TEST_F(AWriter, AnAnswerOlderThanWhatWasKnownBeforeAskingShowsARestore) {
  send("GET");
  answer(200, R"({"uid": "u", "version": 4})");
  EXPECT_EQ(restores, 1);
  EXPECT_TRUE(writer->backing_off());
}

TEST_F(AWriter, BacksOffLongerAfterEachFailureUntilASuccess) {
  const auto expect_pause = [&](Duration pause) {
    send();
    answer(403);
    pass(pause - 1ms);
    EXPECT_FALSE(writer->ready());
    const int before = changes;
    pass(1ms);
    EXPECT_TRUE(writer->ready());
    EXPECT_EQ(changes, before + 1);
  };
  expect_pause(500ms);
  expect_pause(1s);
  send("DELETE");
  answer(200, "a Status, which is not decoded");
  EXPECT_EQ(error, std::nullopt);
  expect_pause(500ms);
}

TEST_F(AWriter, DoesNotCountAFailureWhoseBackOffIsEnded) {
  send();
  answer(409);
  writer->end_backoff();
  EXPECT_TRUE(writer->ready());
  EXPECT_EQ(writer->failures(), 0);
}

TEST_F(AWriter, AdoptsNeitherAnotherObjectOfTheSameNameNorAnAnswerThatItCannotRead) {
  send();
  answer(200, R"({"uid": "other", "version": 9})");
  EXPECT_EQ(error.value().kind, ApiError::Kind::not_found);
  send();
  answer(200, "<html>");
  EXPECT_TRUE(error.value().outcome_unknown());
  EXPECT_EQ(writer->latest()->version, 5U);
}

TEST_F(AWriter, ThatIsGoneGetsNoAnswer) {
  send();
  writer.reset();
  answer(403);
  EXPECT_EQ(changes, 0);
}

TEST_F(AWriter, ATimerThatIsSetAgainDoesNotRingForTheEarlierSettingThoughThatHasFired) {
  int rings = 0;
  Timer timer(transport, mailbox, [&] { ++rings; });
  timer.set_in(1s);
  transport.advance(1s);
  timer.set_in(1s);
  mailbox->run();
  EXPECT_EQ(rings, 0);
  pass(1s);
  EXPECT_EQ(rings, 1);
  EXPECT_FALSE(timer.is_set());
}

}  // namespace
}  // namespace gpufleet::kube
