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

struct Page : PageEnd {
  std::vector<std::string> problems;  // a line for each item that could not be read
};

/// Adds the items of a list to a collection as they arrive, page after page.
class PageReader {
 public:
  explicit PageReader(Collection& collection) : collection_(collection) {}

  /// For kube::Request::sink.
  void feed(std::string_view chunk);
  /// Ends a page, given the body of its response. After a failure the list must not be ended.
  Result<Page> finish(std::string_view rest);

 private:
  void add(std::string_view item);

  Collection& collection_;
  PageFramer framer_;
  std::vector<std::string> problems_;
};

struct WatchEvent {
  std::string version;  // from which to resume; empty for an error
  int error_code = 0;
  std::string error;
};

/// Applies one line of a watch. Fails if the line is malformed.
Result<WatchEvent> apply_event(Collection& collection, std::string_view line);

}  // namespace gpufleet::informers
