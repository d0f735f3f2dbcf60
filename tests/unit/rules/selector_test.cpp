#include "rules/model/selector.hpp"

#include <gmock/gmock.h>

#include <random>

namespace gpufleet::rules {
namespace {

bool text_selects(std::string_view text) {
  const Labels labels{{"app", "train"}, {"example.com/gpus", "8"}, {"blank", ""}, {"in", "notin"}};
  const auto selector = Selector::parse(text);
  EXPECT_TRUE(selector) << selector.error().message();
  return selector && selector->matches(labels);
}

std::string selector_refusal(const Result<Selector>& selector) {
  return selector ? "accepted as " + selector->text() : selector.error().message();
}

TEST(Selector, EveryOperatorMatchesAsInKubernetes) {
  for (const char* text : {"",
                           " \t",
                           "app",
                           "!job",
                           "app=train",
                           "app==train",
                           "app!=serve",
                           "job!=x",
                           "app in (serve,train)",
                           "app notin (a,b)",
                           "job notin (a)",
                           "example.com/gpus>7",
                           "example.com/gpus<10",
                           "blank=",
                           "blank in ()",
                           "blank in (a,)",
                           "app!=",
                           "in in (notin)",
                           " app = train , ! job\r\n",
                           "app in(train),blank=,in"}) {
    EXPECT_TRUE(text_selects(text)) << text;
  }
  for (const char* text : {"job", "!app", "app=serve", "app!=train", "job=", "job in (a)", "app notin (train)",
                           "example.com/gpus>8", "example.com/gpus<8", "app>1", "app<1", "job<1", "app,job"}) {
    EXPECT_FALSE(text_selects(text)) << text;
  }
}

TEST(Selector, MalformedTextIsRefusedWithItsCause) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"app,", "expected a label key at the end"},
      {",app", "expected a label key"},
      {"!", "expected a label key"},
      {"!app=x", "expected a comma at \"=x\""},
      {"app train", "expected =, !=, <, >, in or notin at \"train\""},
      {"app===x", "expected a comma"},
      {"app in a", "an opening parenthesis"},
      {"app in (a b)", "a closing parenthesis"},
      {"app in (a", "a closing parenthesis at the end"},
      {"gpus>many", "exactly one integer"},
      {"gpus>", "exactly one integer"},
      {"gpus>99999999999999999999", "exactly one integer"},
      {"app=-x", "is not a label value"},
      {"app=\xff", "is not a label value"},
      {"Example.com/app", "lower-case DNS name"},
      {"a/b/c", "is not a label key"},
      {std::string((1 << 20) + 1, 'a'), "limit of 1 MiB"}};
  for (const auto& [text, cause] : cases) {
    EXPECT_THAT(selector_refusal(Selector::parse(text)), testing::HasSubstr(cause));
  }
}

TEST(Selector, KeysAndValuesHaveKubernetesLimits) {
  EXPECT_TRUE(check_label_value(std::string(63, 'a')));
  EXPECT_FALSE(check_label_value(std::string(64, 'a')));
  EXPECT_TRUE(check_label_key(std::string(253, 'a') + "/" + std::string(63, 'B')));
  EXPECT_FALSE(check_label_key(std::string(254, 'a') + "/b"));
  for (const char* key : {"", "/a", "a/", "a..b/c", "a./c", "-a/c", "a_b/c", "a."}) {
    EXPECT_FALSE(check_label_key(key)) << key;
  }
}

TEST(Selector, TheObjectFormEqualsTheTextForm) {
  const auto selector = Selector::from_json(Json::parse(R"({"matchLabels": {"app": "train"}, "matchExpressions": [
      {"key": "a", "operator": "In", "values": ["y", "x", "y"]}, {"key": "b", "operator": "NotIn", "values": ["z"]},
      {"key": "c", "operator": "Exists"}, {"key": "d", "operator": "DoesNotExist", "values": []},
      {"key": "e", "operator": "Gt", "values": ["1"]}, {"key": "f", "operator": "Lt", "values": ["2"]}]})"));
  ASSERT_TRUE(selector) << selector.error().message();
  EXPECT_EQ(selector->text(), "app=train,a in (x,y),b!=z,c,!d,e>1,f<2");
  EXPECT_TRUE(selector == Selector::parse(selector->text()));
  EXPECT_TRUE(Selector::from_json(Json())->empty());
  EXPECT_TRUE(Selector::from_json(Json::object())->empty());
}

TEST(Selector, AMistakeInTheObjectFormNeverSelectsEverything) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {R"("app=x")", "expected an object"},
      {R"({"app": "x"})", "\"app\" is not one of matchLabels, matchExpressions"},
      {R"({"matchLabels": ["a"]})", "must be a map"},
      {R"({"matchLabels": {"a": true}})", "must be in quotes"},
      {R"({"matchExpressions": {}})", "must be a list"},
      {R"({"matchExpressions": [{"key": "a", "operator": "in"}]})", "matchExpressions[0]: operator \"in\""},
      {R"({"matchExpressions": [{"key": "a", "operator": "NotIn"}]})", "need a value"},
      {R"({"matchExpressions": [{"key": "a", "operator": "In", "values": [1]}]})", "must be strings"},
      {R"({"matchExpressions": [{"key": "a", "operator": "Exists", "values": ["b"]}]})", "take no values"},
      {R"({"matchExpressions": [{"operator": "Exists"}]})", "is not a label key"}};
  for (const auto& [json, cause] : cases) {
    EXPECT_THAT(selector_refusal(Selector::from_json(Json::parse(json))), testing::HasSubstr(cause));
  }
}

TEST(Selector, WhateverParsesReadsBackFromItsOwnText) {
  const std::vector<std::string> tokens{"a", "b", "1", " in (", " notin (", ")", ",", "=", "!", "<", ">", " "};
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp): seeded, to be repeatable
  int accepted = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string text;
    for (auto count = 1 + random() % 6; count > 0; --count) text += tokens[random() % tokens.size()];
    const auto selector = Selector::parse(text);
    if (!selector) continue;
    ++accepted;
    EXPECT_TRUE(selector == Selector::parse(selector->text())) << text;
  }
  EXPECT_GT(accepted, 300);
}

}  // namespace
}  // namespace gpufleet::rules
