#pragma once

#include <string>
#include <vector>

#include "base/containers.h"

namespace railcheck::render {

// Aligned columns, two spaces apart. Every cell is made printable.
std::string render_table(const std::vector<Strings>& rows, size_t indent = 0);

// Text folded at `width`, each line indented and made printable.
std::string render_paragraph(std::string_view text, size_t indent, size_t width = 110);

// Terminal columns, counting each character as one.
size_t display_width(std::string_view text);

}  // namespace railcheck::render
