#include "render/text.h"

#include "base/name_ranges.h"
#include "base/quote.h"
#include "base/text.h"
#include "render/fact_names.h"

namespace railcheck::render {

std::string render_difference(const Difference& difference) {
  const auto gathered = group_by(difference.changes, [](const Change& change) {
    return join({change.what, change.before, change.after}, "\n");
  });
  std::string text;
  for (const auto& [key, alike] : gathered) {
    const Change& first = *alike[0];
    const std::string what = first.is_fact ? fact_name(first.what) : first.what;
    text += printable(fmt::format("{}: {} -> {}", what, first.before, first.after)) + "\n";
    // NVML's GPUs have only numbers.
    const std::string noun =
        first.is_fact && first.what.starts_with("nvml.gpus") && !first.subject.empty() ? "GPU " : "";
    NameMap<Strings> subjects_of_target;
    for (const Change* change : alike) subjects_of_target[change->target].push_back(noun + change->subject);
    NameMap<Strings> targets_with;
    for (const auto& [target, subjects] : subjects_of_target)
      targets_with[join(fold_names(subjects), ", ")].push_back(target);
    for (const auto& [subjects, targets] : targets_with) {
      text += fmt::format("    {}\n", printable(trim(join(fold_names(targets), ", ") + "  " + subjects)));
    }
  }
  return text + (gathered.empty() ? "No differences" : count_of(gathered.size(), "difference")) + "\n";
}

}  // namespace railcheck::render
