#pragma once

// Settings that do not do what their author meant. `check` reports them, and `env` takes them back.

#include <vector>

#include "analysis/workload/prediction.h"

namespace railcheck::analysis {

// At most one for each setting.
std::vector<SettingError> find_setting_errors(const Prediction& prediction);

// The lines of NCCL's files that its parser misreads, unless the environment overrules them anyway.
std::vector<SettingError> config_file_errors(const Prediction& prediction);

}  // namespace railcheck::analysis
