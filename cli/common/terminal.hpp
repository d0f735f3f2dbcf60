#pragma once

#include "reports/text_report.hpp"

namespace gpufleet::cli {

reports::Terminal stdout_terminal();

/// Draws each report over the one before. It sets no terminal mode, so there is nothing to restore however we end.
class Screen {
 public:
  /// The bytes to write; none if nothing changed. A report that is not the last is cut to the window's height.
  std::string redraw(const reports::TextReport& report, const reports::Terminal& terminal, bool last);

 private:
  std::vector<std::string> shown_;
  reports::Terminal terminal_;
};

}  // namespace gpufleet::cli
