#pragma once

#include <string_view>

#include "base/containers.h"
#include "base/result.h"

namespace railcheck {

inline constexpr size_t kMaxExpandedNames = 65536;

// "a,gpu[01-03,07]" gives a, gpu01, gpu02, gpu03 and gpu07.
Result<Strings> expand_names(std::string_view list);
// Splits a list, but not inside brackets.
Strings split_names(std::string_view list, std::string_view separators = ",");

// They differ only in a lone number: gpu-[12] is gpu-12, as for Slurm, and mlx5_[12] is mlx5_1 or mlx5_2.
enum class NameKind { host, device };

// Whether a list of globs names this. A range of numbers means what it does in expand_names().
bool name_matches(std::string_view patterns, std::string_view name, NameKind kind);
// Refuses a mistyped range, which name_matches() would take for a set of characters.
Result<> check_name_patterns(std::string_view patterns);

// The reverse of expand_names(), sorted and without repeats: one entry for each family of names.
Strings fold_names(Strings names);
// Rising numbers as "24-31,40".
std::string fold_numbers(const Strings& numbers);

}  // namespace railcheck
