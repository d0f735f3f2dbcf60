#include "kube/yaml/documents.hpp"

#include <gmock/gmock.h>
#include <utf8/checked.h>

#include <random>

#include "base/file.hpp"
#include "kube/yaml/yaml_writer.hpp"
#include "tests/unit/kube/sandbox.hpp"

namespace gpufleet::kube {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

Json yaml_values(std::string_view text) {
  const auto documents = parse_documents(text, "f.yaml");
  if (!documents) return documents.error().message();
  Json values = Json::array();
  for (const Document& document : *documents) values.push_back(document.value);
  return values;
}

std::string yaml_error(std::string_view text) {
  return error_of(parse_documents(text, "f.yaml"));
}

TEST(Documents, ScalarsAreTypedAsKubectlTypesThem) {
  const std::vector<std::pair<std::string, std::string>> cases{{"true", "true"},
                                                               {"on", "true"},
                                                               {"No", "false"},
                                                               {"~", "null"},
                                                               {"", "null"},
                                                               {"12", "12"},
                                                               {"-12", "-12"},
                                                               {"+1_000", "1000"},
                                                               {"0755", "493"},
                                                               {"0x1F", "31"},
                                                               {"089", "89"},
                                                               {"22.04", "22.04"},
                                                               {"1e3", "1000"},
                                                               {"2.0", "2"},
                                                               {"580.65.06", R"("580.65.06")"},
                                                               {"25%", R"("25%")"},
                                                               {"22:00", R"("22:00")"},
                                                               {"2026-01-31", R"("2026-01-31")"},
                                                               {"'12'", R"("12")"},
                                                               {"\"true\"", R"("true")"},
                                                               {"'null'", R"("null")"},
                                                               {"''", R"("")"},
                                                               {"!!str 12", R"("12")"},
                                                               {"|-\n  12", R"("12")"},
                                                               {"-inf", R"("-inf")"},
                                                               {"--1", R"("--1")"},
                                                               {"-9223372036854775808", "-9223372036854775808"}};
  for (const auto& [yaml, json] : cases)
    EXPECT_EQ(yaml_values("a: " + yaml + "\n").dump(), "[{\"a\":" + json + "}]") << yaml;
}

TEST(Documents, JoinedFilesMayEachHaveAByteOrderMark) {
  EXPECT_EQ(yaml_values("\uFEFFa: 1\n---\n\uFEFFb: 2\n").dump(), R"([{"a":1},{"b":2}])");
}

TEST(Documents, AFileAsWindowsSavesItReadsLikeACleanOne) {
  const std::u16string text =
      u"\uFEFF# note\r\na: é😀\r\nb: |\r\n  x\r\n\r\n  y\r\nc: >-\r\n  x\r\n  y\r\nd: \"x\\\r\n  y\r\n  "
      u"z\"\r\n---\r\ne: |+\r\n  x\r\n\r\n";
  std::string narrow;
  utf8::utf16to8(text.begin(), text.end(), std::back_inserter(narrow));
  std::string little;
  std::string big;
  for (const char16_t unit : text) {
    little += {static_cast<char>(unit & 0xFF), static_cast<char>(unit >> 8)};
    big += {static_cast<char>(unit >> 8), static_cast<char>(unit & 0xFF)};
  }
  const Json clean = Json::parse(R"([{"a": "é😀", "b": "x\n\ny\n", "c": "x y", "d": "xy z"}, {"e": "x\n\n"}])");
  for (const std::string& bytes : {narrow, narrow.substr(3), little, big}) {
    EXPECT_EQ(yaml_values(bytes), clean);
    EXPECT_EQ(parse_documents(bytes, "f.yaml").value().at(0).lines.at("c"), 7);
  }
}

TEST(Documents, JsonIsReadWithTabsEscapesAndSeveralValues) {
  EXPECT_EQ(yaml_values("{\n\t\"a\":\"😀\\/\\u00e9\\u00a0\",\n\t\"b\": [\n\t\t1,null]\n}\n{\"c\":true}"),
            Json::parse(R"([{"a": "😀/é\u00a0", "b": [1, null]}, {"c": true}])"));
}

TEST(Documents, OwnKeysWinOverMergedOnesAndEarlierOverLater) {
  EXPECT_EQ(yaml_values("a: &a {x: 1, z: 1}\nb: &b {x: 2, w: 2}\nc: {z: 3, <<: [*a, *b]}\nd: *a\n")[0],
            Json::parse(R"({"a": {"x":1,"z":1}, "b": {"x":2,"w":2}, "c": {"x":1,"z":3,"w":2}, "d": {"x":1,"z":1}})"));
}

TEST(Documents, EmptyDocumentsGoAndListsAreOpened) {
  EXPECT_EQ(yaml_values("---\n# nothing\n---\nkind: List\nitems: [{a: 1}, {a: 2}]\n---\n"
                        "{kind: NodeList, apiVersion: v1, items: [{}]}\n---\nkind: List\nitems: []\n---\n"),
            Json::parse(R"([{"a": 1}, {"a": 2}, {"kind": "Node", "apiVersion": "v1"}])"));
}

TEST(Documents, AProblemIsLocatedAtItsFieldOrTheNearestParent) {
  const auto documents =
      parse_documents("a: 1\n---\nkind: List\nitems:\n- spec:\n    env:\n    - name: a\n    - name: b\n", "f.yaml");
  const Document& item = documents.value().at(1);
  EXPECT_EQ(item.locate(Error{"bad", "spec.env[1].name"}), "f.yaml:8: spec.env[1].name: bad");
  EXPECT_THAT(item.locate(Error{"missing", "spec.env[0].value"}), StartsWith("f.yaml:7: "));
  EXPECT_THAT(item.locate(Error{"bad", "spec.env"}), StartsWith("f.yaml:6: "));
  EXPECT_THAT(item.locate(Error{"no path"}), StartsWith("f.yaml:5: "));
  EXPECT_EQ(item.locate(Error{"spec.env: only words"}), "f.yaml:5: spec.env: only words");
}

TEST(Documents, OfAKeyGivenTwiceTheLastCountsAndANoteSaysSo) {
  for (const char* text : {"a:\n  b: {c: 1, e: 1}\n  b:\n    c: 2\n",
                           "{\"a\": {\n\"b\": {\"c\": 1, \"e\": 1},\n\"b\": {\n\"c\": 2\n}}}"}) {
    const Document document = parse_documents(text, "f.yaml").value().at(0);
    EXPECT_EQ(document.value.dump(), R"({"a":{"b":{"c":2}}})");
    EXPECT_THAT(document.notes,
                testing::ElementsAre("f.yaml:3: a.b: the key appears twice, so its value in line 2 is dropped"));
    EXPECT_EQ(document.locate(Error{"bad", "a.b.c"}), "f.yaml:4: a.b.c: bad");
  }
  EXPECT_EQ(parse_documents("kind: List\nitems: [{a: 1, a: 2}]", "f.yaml").value().at(0).notes.size(), 1U);
}

TEST(Documents, JsonKeepsItsLinesAndIsTypedAsYamlIs) {
  const std::string text = "\n{\"a\": 2.0,\n\"b\": [1\n,\n\"on\", -3, 1e3],\n\"<<\": null}\n\n[true]";
  EXPECT_EQ(yaml_values(text).dump(), R"([{"<<":null,"a":2,"b":[1,"on",-3,1000]},[true]])");
  const auto documents = parse_documents("\uFEFF" + text, "f.json").value();
  EXPECT_EQ(documents.at(0).lines.at("b[0]"), 3);
  EXPECT_EQ(documents.at(0).lines.at("b[1]"), 5);
  EXPECT_EQ(documents.at(1).lines.at(""), 8);
  EXPECT_EQ(yaml_values(R"(["\ud83d\ude00"])").dump(), R"([["😀"]])");
  EXPECT_EQ(yaml_values("{\"a\": 1}\n---\nb: 2\n").dump(), R"([{"a":1},{"b":2}])");
}

TEST(Documents, NoEscapeCharacterOfAFileReachesAMessage) {
  const Document document = parse_documents("a: 1", "f.yaml").value().at(0);
  EXPECT_EQ(document.locate(Error{"not \x1b[2J", "a.\x1b]0;x\a\xC2\x9Bm"}), "f.yaml:1: a. ]0;x   m: not  [2J");
}

TEST(Documents, MistakesAreNamedWithTheirLine) {
  EXPECT_THAT(yaml_error("a: 1\nb: \"open\nc: \"2\"\n"), StartsWith("f.yaml:3: "));
  EXPECT_THAT(yaml_error("{\na: \"\\ud83d\\ude00\"}"), StartsWith("f.yaml:2: invalid unicode"));
  EXPECT_THAT(yaml_error("a: 1\nb: {{ .Values.b }}\n"), StartsWith("f.yaml:2: a key must be text"));
  EXPECT_THAT(yaml_error("a: 1\nb: caf\xE9\n"), StartsWith("f.yaml:2: the text is not UTF-8"));
  EXPECT_THAT(yaml_error("a: &a [*a]\n"), HasSubstr("contains it"));
  EXPECT_THAT(yaml_error("a:\n\tb: 1\n"), StartsWith("f.yaml:2: "));
  EXPECT_THAT(yaml_error("a:\u00a01\nb: 2\n"), StartsWith("f.yaml:2: "));
  EXPECT_THAT(yaml_error("```yaml\na: 1\n```\n"), StartsWith("f.yaml:1: "));
  EXPECT_THAT(yaml_error(","), StartsWith("f.yaml:1: "));
  EXPECT_EQ(yaml_error("a: 1\nb: \"open\nc: 2\n"), "f.yaml:2: a quote is never closed");
  EXPECT_EQ(yaml_error("a: 'open\r\nb: 2\r\n"), "f.yaml:1: a quote is never closed");
  EXPECT_TRUE(parse_documents("a: |\n  \"\nb: \"closed \"\n", "f.yaml"));
  EXPECT_THAT(error_of(read_documents("/nonexistent/f.yaml")), HasSubstr("No such file"));
  EXPECT_THAT(error_of(read_documents(Sandbox().path)), HasSubstr("Is a directory"));
}

TEST(Documents, InputPastTheLimitsIsRefused) {
  EXPECT_THAT(yaml_error(std::string(max_file_bytes + 1, ' ')), HasSubstr("16 MiB"));
  EXPECT_THAT(error_of(read_documents("/dev/zero")), HasSubstr("16 MiB"));
  EXPECT_EQ(yaml_error(std::string(100, '[') + std::string(100, ']')), "no error");
  EXPECT_THAT(yaml_error(std::string(101, '[') + std::string(101, ']')), HasSubstr("100 levels"));
  EXPECT_THAT(yaml_error(std::string(100'000, '[')), HasSubstr("100 levels"));
  EXPECT_THAT(yaml_error(std::string(max_file_bytes, '[')), HasSubstr("100 levels"));
  std::string wide = "[";
  while (wide.size() < 2'200'000) wide += "1,";
  EXPECT_THAT(yaml_error(wide + "1]"), HasSubstr("too many values"));
  EXPECT_THAT(yaml_error("# not JSON\n" + wide + "1]"), HasSubstr("350000 punctuation marks"));
  std::string bomb = "a0: &a0 " + std::string(100'000, 'x') + "\n";
  std::string tower = "a0: &a0 x\n";
  for (int level = 1; level < 120; ++level) {
    bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}, *a{1}, *a{1}]\n", level, level - 1);
    tower += fmt::format("a{0}: &a{0} [*a{1}]\n", level, level - 1);
  }
  EXPECT_THAT(yaml_error(bomb), HasSubstr("too many values"));
  EXPECT_THAT(yaml_error(tower), HasSubstr("100 levels"));
}

TEST(Documents, YamlIsWrittenInBlocks) {
  EXPECT_EQ(to_yaml(Json::parse(R"({"a": {"b": [{"c": "22.04", "d": "x\ny\n"}, []], "e": "on"}, "f": "a/b:1"})")),
            "a:\n  b:\n    - c: \"22.04\"\n      d: |\n        x\n        y\n    - []\n  e: \"on\"\nf: a/b:1\n");
  EXPECT_EQ(to_yaml(Json::parse(R"([null, true, -1, 1.5, {}, "--flag=x"])")),
            "- null\n- true\n- -1\n- 1.5\n- {}\n- --flag=x\n");
}

TEST(Documents, TextThatAReaderWouldTypeOtherwiseIsQuoted) {
  for (const char* text : {"on", "N", "0755", "1e3", "1_000", "", "~", "null", ".inf", "<<", "2026-01-31", "22:00"}) {
    EXPECT_EQ(to_yaml(Json::object({{text, text}})), fmt::format("\"{0}\": \"{0}\"\n", text));
  }
  EXPECT_EQ(to_yaml("\x7F"), "\"\\x7f\"\n");
}

TEST(Documents, AnyTextSurvivesWritingAndReading) {
  const std::vector<std::string> pieces{"a",  "y", "1",    "0x",     ".",      "-",  "--",   ":",
                                        " ",  "#", "\n",   "\t",     "\r",     "\"", "'",    "\\",
                                        "<<", "[", "null", "\u0085", "\u00a0", "é",  "\x7F", "\x01"};
  std::mt19937 random(1);
  const auto text = [&] {
    std::string made;
    for (auto count = random() % 5; count > 0; --count) made += pieces[random() % pieces.size()];
    return made;
  };
  for (int round = 0; round < 1000; ++round) {
    const Json value = Json::object({{text(), Json::array({text(), Json::object({{"k", text()}})})}, {"z", text()}});
    ASSERT_EQ(yaml_values(to_yaml(value)), Json::array({value})) << to_yaml(value);
    const Json alone = text();
    ASSERT_EQ(yaml_values(to_yaml(alone)), Json::array({alone})) << to_yaml(alone);
  }
}

}  // namespace
}  // namespace gpufleet::kube
