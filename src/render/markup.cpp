#include "render/markup.h"

#include "base/quote.h"
#include "base/text.h"

namespace railcheck::render {

std::string escape_markup(std::string_view text) {
  Strings lines;
  for (const std::string_view line : split(text, '\n')) lines.push_back(printable(line));
  std::string escaped;
  for (const char c : join(lines, "\n")) {
    if (c == '&') {
      escaped += "&amp;";
    } else if (c == '<') {
      escaped += "&lt;";
    } else if (c == '>') {
      escaped += "&gt;";
    } else if (c == '"') {
      escaped += "&quot;";
    } else if (c == '\'') {
      escaped += "&#39;";
    } else {
      escaped += c;
    }
  }
  return escaped;
}

}  // namespace railcheck::render
