#include "lab/flags.hpp"

#include <fmt/format.h>
#include <getopt.h>

#include <charconv>

namespace gpufleet::lab {
namespace {

void print_flag_help(const char* usage, const std::vector<Flag>& flags) {
  fmt::print("{}\n\n", usage);
  for (const auto& flag : flags) {
    fmt::print("  {:<22}{}\n", fmt::format("--{} {}", flag.name, flag.value != nullptr ? flag.value : ""), flag.help);
  }
}

}  // namespace

Arguments parse_flags(int argc, char** argv, const char* usage, const std::vector<Flag>& flags) {
  std::vector<option> options;
  options.reserve(flags.size() + 2);
  for (const auto& flag : flags)
    options.push_back({flag.name, flag.value != nullptr ? required_argument : no_argument});
  options.push_back({"help", no_argument, nullptr, 'h'});
  options.push_back({});

  int index = 0;
  for (int found = 0; (found = getopt_long(argc, argv, "h", options.data(), &index)) != -1;) {
    if (found == 'h') print_flag_help(usage, flags);
    if (found != 0) std::exit(found == 'h' ? 0 : 2);  // getopt_long has named the mistake
    try {
      flags[index].take(optarg != nullptr ? optarg : "");
    } catch (const Failure& mistake) {
      fmt::print(stderr, "{}: --{}: {}\n", argv[0], flags[index].name, mistake.what());
      std::exit(2);
    }
  }
  return {argv + optind, argv + argc};
}

int whole_number(const std::string& text, int least, int most) {
  int value = 0;
  const auto parsed = std::from_chars(text.data(), text.data() + text.size(), value);
  if (parsed.ec != std::errc{} || parsed.ptr != text.data() + text.size() || value < least || value > most) {
    throw Failure(fmt::format("'{}' is not a whole number from {} to {}", text, least, most));
  }
  return value;
}

}  // namespace gpufleet::lab
