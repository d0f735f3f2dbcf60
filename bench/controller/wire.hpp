#pragma once

// The synthetic server and the controller are two processes, so that the system counts the CPU and memory of each
// apart. They exchange these frames over a socket pair.

#include <cstdint>
#include <string>
#include <string_view>

namespace gpufleet::bench {

struct FrameHeader {
  enum class Type : std::uint16_t {
    request,  // "METHOD\nPATH\nCONTENT TYPE\nBODY"
    cancel,
    chunk,
    response,
  };

  std::uint64_t handle = 0;
  std::uint32_t size = 0;
  Type type = Type::request;
  std::uint16_t status = 0;
};

inline void append_frame(std::string& out, FrameHeader header, std::string_view payload) {
  header.size = static_cast<std::uint32_t>(payload.size());
  out.append(reinterpret_cast<const char*>(&header), sizeof header).append(payload);
}

}  // namespace gpufleet::bench
