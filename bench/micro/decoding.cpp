#include <benchmark/benchmark.h>
#include <simdjson.h>

#include "bench/synthetic/objects.hpp"
#include "informers/decode.hpp"
#include "informers/store.hpp"

namespace gpufleet::bench {
namespace {

using NodeStore = informers::Store<rules::Node>;

constexpr std::size_t decoded_nodes = 1000;
constexpr std::size_t http2_frame = 16384;

/// One event for each node.
std::string node_events(std::uint64_t version, bool cordoned) {
  std::string stream;
  for (std::size_t index = 0; index < decoded_nodes; ++index) {
    SyntheticNode node(index, "a");
    node.version = version;
    node.unschedulable = cordoned;
    stream += watch_line("MODIFIED", node.text());
  }
  return stream;
}

void report_decoding(benchmark::State& state, std::size_t bytes) {
  const auto total = static_cast<double>(state.iterations()) * static_cast<double>(bytes);
  state.counters["GB"] = {total / 1e9, benchmark::Counter::kIsRate};
  state.counters["bytes_each"] = static_cast<double>(bytes) / decoded_nodes;
  state.SetLabel("simdjson kernel: " + simdjson::get_active_implementation()->name());
}

/// All that happens between the socket and the actors: framing, parsing, decoding and comparison with the store.
void watch_nodes(benchmark::State& state, bool changing) {
  const std::array streams{node_events(2, false), node_events(3, changing)};
  std::size_t published = 0;
  NodeStore store(informers::node_from, [&](const auto& changes) { published += changes.size(); });
  informers::LineFramer framer;
  bool readable = true;
  const auto play = [&](std::string_view stream) {
    for (std::size_t start = 0; start < stream.size(); start += http2_frame) {
      readable &= framer
                      .feed(stream.substr(start, http2_frame),
                            [&](auto line) { return informers::apply_event(store, line).map([](const auto&) {}); })
                      .has_value();
      store.flush();
    }
  };
  play(streams[1]);
  std::size_t rounds = 0;
  for ([[maybe_unused]] auto iteration : state) play(streams.at(rounds++ % 2));
  if (!readable || published != decoded_nodes * (changing ? rounds + 1 : 1)) state.SkipWithError("wrong updates");
  report_decoding(state, streams[0].size());
}
BENCHMARK_CAPTURE(watch_nodes, heartbeats, false)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(watch_nodes, changes, true)->Unit(benchmark::kMillisecond);

void list_nodes(benchmark::State& state) {
  std::string text = R"({"metadata":{"resourceVersion":"1"},"items":[)";
  for (std::size_t index = 0; index < decoded_nodes; ++index) text += SyntheticNode(index, "a").text() + ",";
  text.back() = ']';
  text += "}";
  for ([[maybe_unused]] auto iteration : state) {
    NodeStore store(informers::node_from, [](const auto& /*changes*/) {});
    informers::PageReader reader(store);
    for (std::size_t start = 0; start < text.size(); start += http2_frame)
      reader.feed(std::string_view(text).substr(start, http2_frame));
    if (!reader.finish({})) state.SkipWithError("the list cannot be read");
    store.end_list();
    if (store.objects().size() != decoded_nodes) state.SkipWithError("nodes are missing");
  }
  report_decoding(state, text.size());
}
BENCHMARK(list_nodes)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace gpufleet::bench
