#pragma once

#include <filesystem>
#include <fstream>

#include "base/result.hpp"

namespace gpufleet::kube {

/// A folder and changes to the environment that last for one test.
class Sandbox {
 public:
  Sandbox() {
    std::string pattern = std::filesystem::temp_directory_path() / "gpufleet-test-XXXXXX";
    if (mkdtemp(pattern.data()) == nullptr) throw std::system_error(errno, std::generic_category(), pattern);
    path = pattern;
  }
  ~Sandbox() {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;

  std::string write(const std::string& name, std::string_view content) const {
    std::filesystem::create_directories((path / name).parent_path());
    std::ofstream(path / name, std::ios::binary) << content;
    std::filesystem::permissions(path / name, std::filesystem::perms::owner_all);
    return path / name;
  }

  void set_variable(const std::string& name, const std::string& value) {
    const char* before = std::getenv(name.c_str());
    saved_.emplace(name, before == nullptr ? std::nullopt : std::optional<std::string>(before));
    setenv(name.c_str(), value.c_str(), 1);
  }

  std::filesystem::path path;

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

template <class T>
std::string error_of(const Result<T>& result) {
  return result ? "no error" : result.error().message();
}

}  // namespace gpufleet::kube
