#pragma once

// The inventory of targets, section by section, as text or JSON.

#include <string>
#include <string_view>
#include <vector>

#include "analysis/topology/topology.h"
#include "base/json.h"

namespace railcheck::render {

struct Section {
  std::string_view name;
  // Lines indented by two, with all text from the target made printable.
  std::string (*text)(const analysis::Topology&, const Policy&);
  // Members of the target's object, under keys that no other section uses.
  void (*json)(JsonWriter&, const analysis::Topology&, const Policy&);
};

using Sections = std::vector<Section>;

Sections all_sections();
Strings section_names();
// Every section for an empty name.
Result<Sections> sections_named(std::string_view name);

// Targets for which a section reads the same share one copy of it.
std::string as_text(const Sections& sections, const std::vector<analysis::Topology>& fleet,
                    const Policy& policy, const Strings& notes);
std::string as_json(const Sections& sections, const std::vector<analysis::Topology>& fleet,
                    const Policy& policy, const Strings& notes);

}  // namespace railcheck::render
