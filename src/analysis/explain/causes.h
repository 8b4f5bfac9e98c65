#pragma once

// What lies behind each error that the libraries and tools print.

#include <string_view>
#include <vector>

#include "parsers/symptoms.h"

namespace railcheck::analysis {

// harmless   worth knowing, but never the reason that a job stopped
// lead       a job can survive it; if one then fails and says no more, this is why
// fatal      the job stops here
// aftermath  what other ranks, and the layers above, print after a failure
enum class Weight { harmless, lead, fatal, aftermath };

struct PossibleCause {
  std::string_view text;
  // The checks that would show it, by id. Their passing rules it out unless `may_hide` is set.
  std::vector<std::string_view> checks;
  bool may_hide = false;
};

struct Diagnosis {
  parsers::LogSymptom symptom;
  std::string_view id;
  Weight weight;
  std::string_view meaning;
  std::vector<PossibleCause> causes;  // the likeliest first
  std::string_view test;              // the one step that tells them apart
};

// In the order of parsers::LogSymptom.
const std::vector<Diagnosis>& all_diagnoses();
const Diagnosis& diagnosis_of(parsers::LogSymptom symptom);

// The checks that explain what NCCL does without complaining.
std::vector<std::string_view> checks_behind_tcp_fallback();
std::vector<std::string_view> checks_behind_missing_gpudirect();

}  // namespace railcheck::analysis
