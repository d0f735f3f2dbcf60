#pragma once

#include <vector>

namespace gpufleet::demo {

/// In rising order of interest: where one cell stands for several nodes, the highest shows.
enum class Cell : std::uint8_t { untouched, done, waiting, cordoned, failed };

struct Frame {
  std::vector<Cell> nodes;
  std::string note;
};

/// On a terminal, a map of the fleet that is redrawn in place. Anywhere else, a plain line every few seconds.
class Display {
 public:
  Display();

  void heading(const std::string& text);
  void line(const std::string& text);
  void verdict(bool kept, const std::string& text);
  void show(const Frame& frame);
  /// Shows the frame and leaves it on the screen.
  void finish(const Frame& frame);

 private:
  std::string styled(const char* code, const std::string& text) const;
  std::string glyph(Cell cell) const;
  std::vector<std::string> map_of(const Frame& frame, std::size_t width, std::size_t height) const;
  std::string progress_of(const Frame& frame) const;
  void draw(const Frame& frame);
  void print(const std::string& text);

  bool live_ = false;
  bool colour_ = false;
  bool unicode_ = false;
  std::size_t drawn_lines_ = 0;
  std::chrono::steady_clock::time_point shown_;
};

}  // namespace gpufleet::demo
