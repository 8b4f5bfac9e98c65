#pragma once

#include "model/finding.h"
#include "parsers/machine_pastes.h"

namespace railcheck::analysis {

// Judges the kernel's "limited by" lines. They show neither a port's rate nor whether the job uses the card,
// so nothing fails.
std::vector<Finding> judge_logged_pcie(const parsers::PastedMachine& machine, const std::string& target);

}  // namespace railcheck::analysis
