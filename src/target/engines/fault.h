#pragma once

// Blame needs to know the kind of an engine's error, so the kind travels in Error::code.

#include "base/result.h"
#include "model/traffic.h"

namespace railcheck::engines {

Failure flow_failure(FlowFault fault);

template <typename... Args>
Failure fail_as(FlowError error, fmt::format_string<Args...> format, Args&&... args) {
  return flow_failure({.error = error, .message = fmt::format(format, std::forward<Args>(args)...)});
}

// An error that was given no kind is one of set-up.
FlowFault fault_of(const Error& error);

}  // namespace railcheck::engines
