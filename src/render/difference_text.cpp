#include "render/text.h"

#include "base/name_ranges.h"
#include "base/quote.h"
#include "base/text.h"

namespace railcheck::render {

std::string render_difference(const Difference& difference) {
  const auto gathered = group_by(difference.changes, [](const Change& change) {
    return join({change.what, change.before, change.after}, "\n");
  });
  std::string text;
  for (const auto& [key, alike] : gathered) {
    text += printable(fmt::format("{}: {} -> {}", alike[0]->what, alike[0]->before, alike[0]->after)) + "\n";
    NameMap<Strings> subjects_of_target;
    for (const Change* change : alike) subjects_of_target[change->target].push_back(change->subject);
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
