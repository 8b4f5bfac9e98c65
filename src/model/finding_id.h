#pragma once

#include <string>
#include <string_view>

namespace railcheck {

// Declares one kind of finding, beside the code that emits it. all_finding_ids() lists every declaration.
struct FindingId {
  std::string_view id;     // "pcie.link-width": policies and outside scripts rely on it
  std::string_view title;  // what holds when the finding passes
  std::string_view why;

  // Lets a finding be written as {.check = kTestMtu}.
  operator std::string() const { return std::string(id); }
};

}  // namespace railcheck
