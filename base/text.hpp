#pragma once

#include <string>
#include <string_view>

namespace gpufleet {

/// The start of the text, at most `limit` bytes long, with no UTF-8 character split.
std::string_view cut_between_characters(std::string_view text, std::size_t limit);

/// The text, or its start and "...", in at most `limit` bytes.
std::string abridge(std::string_view text, std::size_t limit = 1000);

std::string_view trim(std::string_view text);

/// Text from elsewhere, made fit for a message: no control characters, and "..." for what follows `limit` bytes.
std::string one_line(std::string_view text, std::size_t limit = 600);

}  // namespace gpufleet
