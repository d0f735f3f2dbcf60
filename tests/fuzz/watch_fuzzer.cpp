#include "informers/decode.hpp"
#include "informers/store.hpp"
#include "tests/fuzz/fuzzer.hpp"

namespace gpufleet::fuzz {
namespace {

std::vector<std::string> lines_of(std::string_view stream, std::size_t chunk_size) {
  std::vector<std::string> lines;
  informers::LineFramer framer;
  for (std::size_t start = 0; start < stream.size(); start += chunk_size) {
    const auto fed = framer.feed(stream.substr(start, chunk_size), [&](std::string_view line) {
      lines.emplace_back(line);
      return Result<void>();
    });
    require(fed.has_value(), "a line within the limit is accepted");
  }
  return lines;
}

std::vector<std::string> items_of(std::string_view page, std::size_t chunk_size) {
  std::vector<std::string> items;
  informers::PageFramer framer;
  for (std::size_t start = 0; start < page.size(); start += chunk_size)
    framer.feed(page.substr(start, chunk_size), [&](std::string_view item) { items.emplace_back(item); });
  return items;
}

}  // namespace

void check(std::string_view input) {
  const auto lines = lines_of(input, input.size());
  require(lines == lines_of(input, 1 + input.size() % 13), "where a stream is cut makes no difference");

  using Nodes = informers::Store<rules::Node>;
  std::ptrdiff_t changes = 0;
  Nodes nodes(informers::node_from,
              [&](const std::vector<Nodes::Change>& published) { changes += std::ssize(published); });
  for (const std::string& line : lines) {
    const auto before = changes;
    const auto event = informers::apply_event(nodes, line);
    nodes.flush();
    require(event || changes == before, "a malformed event changes nothing");
  }

  const auto items = items_of(input, input.size());
  require(items == items_of(input, 1 + input.size() % 13), "where a page is cut makes no difference");
  nodes.begin_list();
  if (!informers::PageReader(nodes).finish(input)) return;
  nodes.end_list();
  require(nodes.objects().size() <= items.size(), "a list replaces all that was known");
}

}  // namespace gpufleet::fuzz
