#pragma once

#include <fmt/format.h>

#include <string>
#include <tl/expected.hpp>

namespace gpufleet {

/// What went wrong, for a person. Code may look at `field`, but never at the words of `cause`.
struct Error {
  std::string cause;  // one line, with the cure where it is known
  std::string field;  // the path of the field that is wrong, such as "spec.env[0].name"; may be empty

  std::string message() const { return field.empty() ? cause : field + ": " + cause; }
  bool operator==(const Error&) const = default;
};

template <class T>
using Result = tl::expected<T, Error>;
using Failure = tl::unexpected<Error>;

inline Error error_at(std::string field, std::string cause) {
  return {std::move(cause), std::move(field)};
}

inline Failure failure(Error error) {
  return Failure(std::move(error));
}

inline Failure failure(std::string cause) {
  return failure(Error{std::move(cause), {}});
}

inline Failure failure_at(std::string field, std::string cause) {
  return failure(error_at(std::move(field), std::move(cause)));
}

}  // namespace gpufleet

template <>
struct fmt::formatter<gpufleet::Error> : fmt::formatter<std::string> {
  auto format(const gpufleet::Error& error, format_context& context) const {
    return fmt::formatter<std::string>::format(error.message(), context);
  }
};
