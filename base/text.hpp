#pragma once

#include <string>
#include <string_view>

namespace gpufleet {

/// At most `limit` bytes of the text, cut between characters.
std::string abridge(std::string_view text, std::size_t limit = 1000);

}  // namespace gpufleet
