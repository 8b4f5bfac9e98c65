#pragma once

#include <string>
#include <string_view>

namespace railcheck::render {

// Safe as text and inside a quoted attribute, in XML and HTML alike. Line breaks are kept.
std::string escape_markup(std::string_view text);

}  // namespace railcheck::render
