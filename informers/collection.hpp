#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.hpp"
#include "informers/framing.hpp"

namespace gpufleet::informers {

class View;

/// What a watcher fills. A key is an object's name, after its namespace and a slash if it has one.
class Collection {
 public:
  virtual ~Collection() = default;

  /// Drops the pages of any list that was not finished.
  virtual void begin_list() = 0;
  virtual Result<void> add_listed(std::string_view key, const View& object) = 0;
  /// For an object that is listed but cannot be read: it must not seem deleted.
  virtual void keep_listed(std::string_view key) = 0;
  /// Swaps the list in and publishes the differences.
  virtual void end_list() = 0;

  virtual Result<void> put(std::string_view key, const View& object) = 0;
  virtual void erase(std::string_view key) = 0;
  /// Publishes what put and erase have changed.
  virtual void flush() = 0;
};

/// Adds a page's items. Returns a line for each that could not be read.
std::vector<std::string> add_page(Collection& collection, const Page& page);

struct WatchEvent {
  std::string version;  // from which to resume; empty for an error
  int error_code = 0;
  std::string error;
};

/// Applies one line of a watch. Fails if the line is malformed.
Result<WatchEvent> apply_event(Collection& collection, std::string_view line);

}  // namespace gpufleet::informers
