#include "base/file.hpp"

#include <fmt/format.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

namespace gpufleet {

Result<std::string> read_file(const std::filesystem::path& file) {
  const auto unreadable = [&] {
    return failure(fmt::format("cannot read {}: {}", file.string(), std::generic_category().message(errno)));
  };
  const bool standard_input = file == "-";
  const std::unique_ptr<FILE, int (*)(FILE*)> opened(standard_input ? nullptr : std::fopen(file.c_str(), "rbe"),
                                                     std::fclose);
  FILE* input = standard_input ? stdin : opened.get();
  if (input == nullptr) return unreadable();
  std::string bytes;
  std::array<char, 16384> chunk{};
  while (const std::size_t size = std::fread(chunk.data(), 1, chunk.size(), input)) {
    bytes.append(chunk.data(), size);
    if (bytes.size() > max_file_bytes) {
      return failure(fmt::format("{}: larger than the limit of {} MiB", file.string(), max_file_bytes >> 20));
    }
  }
  if (std::ferror(input) != 0) return unreadable();
  return bytes;
}

}  // namespace gpufleet
