#pragma once

// What a lab borrows from the machine: files and ports.

#include <filesystem>
#include <string>

#include "base/descriptor.hpp"

namespace gpufleet::lab {

/// A new folder that only this user can enter. It is removed with the object, or when the program is killed.
class ScratchDir {
 public:
  explicit ScratchDir(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  ~ScratchDir();
  ScratchDir(const ScratchDir&) = delete;
  ScratchDir& operator=(const ScratchDir&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// Creates or replaces a file in one step, readable by this user alone.
  std::filesystem::path write(const std::string& name, std::string_view content) const;

 private:
  std::filesystem::path path_;
  Descriptor pipe_to_remover_;
};

/// Empty if there is no such file.
std::string read_file(const std::filesystem::path& file);

/// A free loopback port that no other lab on this machine takes while this program runs.
int reserve_port();

}  // namespace gpufleet::lab
