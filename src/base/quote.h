#pragma once

// Text from a target is data. These keep it so in a shell, on a terminal and in a page.

#include <string>
#include <string_view>

#include "base/containers.h"
#include "base/result.h"

namespace railcheck {

// One POSIX shell word; quoted only where it has to be.
std::string shell_quote(std::string_view word);
std::string shell_join(const Strings& words);
// Splits a command line as a shell would, without expanding anything.
Result<Strings> shell_split(std::string_view line);

// One line that is safe on a terminal and in a comment: control characters, newlines, direction overrides
// and invalid UTF-8 become \xNN.
std::string printable(std::string_view text);
// Safe as text and inside a quoted attribute, in XML and HTML alike. Line breaks are kept.
std::string escape_markup(std::string_view text);

}  // namespace railcheck
