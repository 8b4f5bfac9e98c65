#pragma once

#include <string>
#include <vector>

#include "model/document.h"
#include "model/finding.h"

namespace railcheck {

struct Change {
  std::string target;
  std::string subject;  // the device, interface or flow; may be empty
  std::string what;     // a fact's path, a check's id or a test's name
  std::string before;
  std::string after;
  // A finding's new status, or info if it improved. A changed fact is a warning.
  Status status = Status::warn;
  bool worse = false;  // known to be a change for the worse
  bool is_fact = false;
  RAILCHECK_FIELDS(target, subject, what, before, after, status, worse, is_fact | kNotInJson)
};

// What `diff` prints.
struct Difference {
  int schema = kSchema;
  std::vector<Change> changes;
  RAILCHECK_FIELDS(schema, changes)
};

}  // namespace railcheck
