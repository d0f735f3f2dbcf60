#pragma once

// The command lines of the demo and the fleet benchmark: getopt_long, with a callback for each flag.

#include "lab/process.hpp"

namespace gpufleet::lab {

struct Flag {
  const char* name;
  const char* value;  // what the help calls it; null if the flag takes none
  const char* help;
  std::function<void(const std::string&)> take;  // throws a Failure to refuse the value
};

/// Returns the arguments that are not flags. Exits with 0 after --help, and with 2 on a mistake.
Arguments parse_flags(int argc, char** argv, const char* usage, const std::vector<Flag>& flags);

/// Throws unless the text is a whole number in the range.
int whole_number(const std::string& text, int least, int most);

}  // namespace gpufleet::lab
