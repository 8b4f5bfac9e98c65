#include "render/difference_text.h"

#include "base/name_ranges.h"
#include "base/quote.h"
#include "base/text.h"

namespace railcheck::render {

std::string render_difference(const Difference& difference) {
  struct Shared {
    const Change* change;
    NameMap<Strings> subjects_of_target;
  };
  std::vector<Shared> gathered;
  NameMap<size_t> index_of;
  for (const Change& change : difference.changes) {
    const auto [entry, added] =
        index_of.emplace(join({change.what, change.before, change.after}, "\n"), gathered.size());
    if (added) gathered.push_back({&change, {}});
    gathered[entry->second].subjects_of_target[change.target].push_back(change.subject);
  }

  std::string text;
  for (const auto& [change, subjects_of_target] : gathered) {
    text += printable(fmt::format("{}: {} -> {}", change->what, change->before, change->after)) + "\n";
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
