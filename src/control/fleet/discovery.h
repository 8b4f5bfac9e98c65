#pragma once

#include <vector>

#include "base/result.h"
#include "control/fleet/candidate.h"
#include "control/fleet/selection.h"

namespace railcheck::fleet {

// Every target that the selection names, each once; empty if it names none.
Result<std::vector<Candidate>> discover(const Selection& selection, const Trace& trace);

}  // namespace railcheck::fleet
