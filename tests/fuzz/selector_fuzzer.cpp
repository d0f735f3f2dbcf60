#include "rules/model/selector.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpufleet::fuzz {

void check(std::string_view input) {
  const rules::Labels labels{{"a", "1"}, {"b", "x"}, {"example.com/c", ""}};
  for (const auto& selector :
       {rules::Selector::parse(input), rules::Selector::from_json(Json::parse(input, nullptr, false))}) {
    if (!selector) continue;
    const auto again = rules::Selector::parse(selector->text());
    require(again && again->text() == selector->text(), "a selector's own text reads back the same");
    require(again->matches(labels) == selector->matches(labels), "and selects the same");
  }
}

}  // namespace gpufleet::fuzz
