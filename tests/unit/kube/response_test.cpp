// The bodies have the shapes that kube-apiserver 1.34 sends, with other messages.

#include "kube/api/response.hpp"

#include <gmock/gmock.h>

namespace gpufleet::kube {
namespace {

using Kind = ApiError::Kind;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

Kind kind_of(int status, const std::string& body = "") {
  return error_of({status, body}).kind;
}

TEST(ErrorOf, OnlyARequestThatWasNeverSentHasAKnownOutcomeWithNoAnswer) {
  const ApiError unsent = error_of({.error = "bad certificate", .never_sent = true, .misconfigured = true});
  EXPECT_EQ(unsent, (ApiError{.kind = Kind::not_sent, .message = "bad certificate", .misconfigured = true}));
  EXPECT_FALSE(unsent.answered() || unsent.outcome_unknown());
  EXPECT_EQ(error_of({}).kind, Kind::no_answer);
  EXPECT_TRUE(error_of({}).outcome_unknown());
}

TEST(ErrorOf, MostKindsFollowFromTheCodeWhateverTheBody) {
  const std::map<int, Kind> kinds{{400, Kind::invalid},      {401, Kind::unauthorized}, {403, Kind::forbidden},
                                  {404, Kind::not_found},    {405, Kind::other},        {409, Kind::conflict},
                                  {410, Kind::expired},      {413, Kind::invalid},      {429, Kind::too_many_requests},
                                  {500, Kind::server_fault}, {504, Kind::server_fault}};
  for (const auto& [status, kind] : kinds) {
    for (const char* body : {"", "<html>", "[]", R"({"details": 1})", R"({"details": {"causes": [1, null]}})"})
      EXPECT_EQ(kind_of(status, body), kind) << status << " " << body;
  }
  EXPECT_TRUE(failed_with({404}, Kind::not_found));
  EXPECT_FALSE(failed_with({200}, Kind::other));
}

TEST(ErrorOf, AFailedPatchTestIsAConflictButValidationAndAdmissionRefuse) {
  EXPECT_EQ(kind_of(422, R"({"message": "denied", "reason": "Invalid", "details": {}})"), Kind::conflict);
  const char* validation = R"({"reason": "Invalid", "details": {"causes": [{"field": "spec.selector"}]}})";
  const char* policy = R"({"reason": "Invalid", "details": {"name": "a", "causes": [{"message": "no"}]}})";
  const char* webhook = R"({"message": "no", "code": 422})";
  for (const char* body : {validation, policy, webhook}) EXPECT_EQ(kind_of(422, body), Kind::invalid) << body;
  EXPECT_EQ(kind_of(422, R"({"reason": "Invalid", "details": {"causes": [{"field": "patch"}]}})"), Kind::other);
}

TEST(ErrorOf, APdbIsKnownByItsCauseAndNotByAnyMessage) {
  const ApiError refused = error_of({429, R"({"reason": "TooManyRequests", "details": {"causes": [
      {"reason": "DisruptionBudget", "message": "The disruption budget guard needs 1 healthy pods"}]}})"});
  EXPECT_EQ(refused.kind, Kind::eviction_refused);
  EXPECT_EQ(refused.pdb, "guard");
  EXPECT_FALSE(refused.asks_to_repeat("POST"));
  const ApiError webhook =
      error_of({429, R"({"kind": "Status", "message": "The disruption budget guard is a DisruptionBudget"})"});
  EXPECT_EQ(webhook.pdb, "");
  EXPECT_EQ(webhook.kind, Kind::declined);
}

TEST(ErrorOf, AServerFaultIsRepeatedOnlyForAReadWithRetryAfter) {
  const Duration second = std::chrono::seconds(1);
  EXPECT_TRUE(error_of({.status = 503, .retry_after = second}).asks_to_repeat("GET"));
  EXPECT_FALSE(error_of({.status = 503, .retry_after = second}).asks_to_repeat("PATCH"));
  EXPECT_FALSE(error_of({.status = 503}).asks_to_repeat("GET"));
  const ApiError behind =
      error_of({.status = 504,
                .body = R"({"reason": "Timeout", "details": {"causes": [{"reason": "ResourceVersionTooLarge"}]}})",
                .retry_after = second});
  EXPECT_EQ(behind.kind, Kind::cache_behind);
  EXPECT_FALSE(behind.asks_to_repeat("GET"));
  EXPECT_EQ(kind_of(504, R"({"message": "ResourceVersionTooLarge"})"), Kind::server_fault);
}

TEST(Describe, ARefusalNamesItsCure) {
  EXPECT_THAT(describe({401, R"({"message": "bad token abc"})"}), AllOf(HasSubstr("renew"), Not(HasSubstr("abc"))));
  EXPECT_EQ(describe({403, R"({"message": "User \"a\" cannot list\nnodes", "details": {"kind": "nodes"}})"}),
            "403 Forbidden: User \"a\" cannot list nodes; if a permission is missing, grant it with an RBAC role, or "
            "use other credentials");
  EXPECT_THAT(describe({403}), HasSubstr("RBAC"));
  EXPECT_LT(describe({502, std::string(100'000, 'x')}).size(), 700U);
}

TEST(Describe, NoRoleIsSuggestedAgainstAWebhookOrAnAdmissionPolicy) {
  EXPECT_EQ(describe({403, R"({"message": "you cannot do that"})"}), "403 Forbidden: you cannot do that");
  EXPECT_EQ(describe({403, R"({"message": "no", "details": {"causes": [{"message": "no"}]}})"}), "403 Forbidden: no");
}

TEST(ErrorOf, AWebhooksCodeIsNoOverloadConflictOrAbsence) {
  for (const int status : {404, 409, 410, 429, 503, 504}) {
    const ApiError error = error_of({status, R"({"kind": "Status", "status": "Failure", "message": "not now"})"});
    EXPECT_EQ(error.kind, Kind::declined) << status;
    EXPECT_FALSE(error.asks_to_repeat("POST"));
    EXPECT_TRUE(error.is_worth_quoting(1));
  }
  EXPECT_EQ(kind_of(409, R"({"kind": "Status", "reason": "Conflict"})"), Kind::conflict);
  EXPECT_TRUE(error_of({429, "Too many requests, please try again later."}).asks_to_repeat("POST"));
  EXPECT_TRUE(error_of({429, R"({"kind": "Status", "reason": "TooManyRequests"})"}).asks_to_repeat("GET"));
}

TEST(ErrorOf, A500IsQuotedWhenItRepeatsAndItsOutcomeStaysUnknown) {
  const ApiError error = error_of({500, R"({"kind": "Status", "message": "etcdserver: request timed out"})"});
  EXPECT_TRUE(error.outcome_unknown());
  EXPECT_FALSE(error.is_worth_quoting(1));
  EXPECT_TRUE(error.is_worth_quoting(2));
}

}  // namespace
}  // namespace gpufleet::kube
