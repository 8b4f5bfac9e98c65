#include "analysis/explain/causes.h"

#include <gtest/gtest.h>

namespace railcheck::analysis {
namespace {

TEST(Causes, EverySymptomHasExactlyOneDiagnosis) {
  ASSERT_EQ(all_diagnoses().size(), static_cast<size_t>(parsers::LogSymptom::other_warning) + 1);
  for (const Diagnosis& diagnosis : all_diagnoses()) {
    EXPECT_EQ(&diagnosis_of(diagnosis.symptom), &diagnosis) << diagnosis.id;
  }
}

}  // namespace
}  // namespace railcheck::analysis
