#include "cli/logging.hpp"

#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include "base/json.hpp"
#include "base/text.hpp"
#include "base/time.hpp"

namespace gpufleet::cli {
namespace {

class LineFormatter final : public spdlog::formatter {
 public:
  explicit LineFormatter(bool json) : json_(json) {}

  void format(const spdlog::details::log_msg& message, spdlog::memory_buf_t& out) override {
    const WallTime time = std::chrono::floor<Duration>(message.time);
    std::string stamp = format_time(std::chrono::floor<std::chrono::seconds>(time));
    stamp.insert(stamp.size() - 1, fmt::format(".{:03}", time.time_since_epoch().count() % 1000));
    const auto level = spdlog::level::to_string_view(message.level);
    const std::string text(message.payload.data(), message.payload.size());
    const std::string line = json_ ? fmt::format(R"({{"ts":"{}","level":"{}","msg":{}}})", stamp, level, to_text(text))
                                   : fmt::format("{} {:7} {}", stamp, level, one_line(text, text.size()));
    out.append(line.data(), line.data() + line.size());
    out.push_back('\n');
  }

  std::unique_ptr<formatter> clone() const override { return make_log_formatter(json_); }

 private:
  bool json_;
};

}  // namespace

std::unique_ptr<spdlog::formatter> make_log_formatter(bool json) {
  return std::make_unique<LineFormatter>(json);
}

Result<spdlog::level::level_enum> parse_log_level(const std::string& text) {
  const bool verbosity = !text.empty() && text[0] != '0' && text.find_first_not_of("0123456789") == std::string::npos;
  if (text == "debug" || verbosity) return spdlog::level::debug;
  if (text == "info") return spdlog::level::info;
  if (text == "warn" || text == "warning") return spdlog::level::warn;
  if (text == "error" || text == "panic") return spdlog::level::err;
  return failure(fmt::format("\"{}\" is not debug, info, warning or error", one_line(text)));
}

void start_logging(spdlog::level::level_enum level, bool json) {
  auto logger = std::make_shared<spdlog::logger>("gpufleet", std::make_shared<spdlog::sinks::stderr_sink_mt>());
  logger->set_formatter(make_log_formatter(json));
  logger->set_level(level);
  spdlog::set_default_logger(std::move(logger));
}

}  // namespace gpufleet::cli
