#include "render/inventory/inventory.h"

#include "base/codec.h"
#include "base/name_ranges.h"
#include "base/quote.h"
#include "base/text.h"
#include "model/document.h"
#include "render/inventory/sections.h"
#include "render/inventory/workload.h"
#include "render/table.h"

namespace railcheck::render {
namespace {

template <Tables (*Fill)(const analysis::Topology&)>
Section from_tables(std::string_view name) {
  return {
      name, [](const analysis::Topology& topology, const Policy&) { return Fill(topology).text(); },
      [](JsonWriter& out, const analysis::Topology& topology, const Policy&) { Fill(topology).write(out); }};
}

struct SharedText {
  const std::string* text = nullptr;
  Strings targets;
};

std::string section_text(const Section& section, const std::vector<analysis::Topology>& fleet,
                         const Policy& policy) {
  NameMap<size_t> positions;
  std::vector<SharedText> copies;
  for (const analysis::Topology& topology : fleet) {
    if (topology.host->unreachable) continue;
    const auto [found, fresh] = positions.try_emplace(section.text(topology, policy), copies.size());
    if (fresh) copies.push_back({&found->first, {}});
    copies[found->second].targets.push_back(topology.host->target.name);
  }
  std::string text;
  for (const SharedText& copy : copies) {
    text += fmt::format("\n== {}: {}\n{}", section.name, printable(join(fold_names(copy.targets), ", ")),
                        *copy.text);
  }
  return text;
}

}  // namespace

Sections all_sections() {
  return {
      from_tables<host_tables>("host"),        //
      from_tables<nics_tables>("nics"),        //
      from_tables<topo_tables>("topo"),        //
      from_tables<drivers_tables>("drivers"),  //
      from_tables<sriov_tables>("sriov"),      //
      from_tables<gids_tables>("gids"),        //
      from_tables<qos_tables>("qos"),          //
      from_tables<routes_tables>("routes"),    //
      {"workload",
       [](const analysis::Topology& topology, const Policy& policy) {
         return workload_tables(topology, policy).text();
       },
       [](JsonWriter& out, const analysis::Topology& topology, const Policy& policy) {
         workload_tables(topology, policy).write(out);
       }},
  };
}

Strings section_names() {
  Strings names;
  for (const Section& section : all_sections()) names.emplace_back(section.name);
  return names;
}

Result<Sections> sections_named(std::string_view name) {
  Sections sections = all_sections();
  if (!name.empty()) std::erase_if(sections, [&](const Section& section) { return section.name != name; });
  if (sections.empty())
    return fail("there is no section '{}'; choose from {}", name, join(section_names(), ", "));
  return sections;
}

std::string as_text(const Sections& sections, const std::vector<analysis::Topology>& fleet,
                    const Policy& policy, const Strings& notes) {
  std::string text;
  for (const std::string& note : notes) text += render_paragraph(note, 0);
  for (const Section& section : sections) text += section_text(section, fleet, policy);
  if (text.starts_with('\n')) text.erase(0, 1);
  return text;
}

std::string as_json(const Sections& sections, const std::vector<analysis::Topology>& fleet,
                    const Policy& policy, const Strings& notes) {
  JsonWriter out(JsonStyle::indented);
  out.begin_object();
  write_member(out, "schema", kSchema);
  if (!notes.empty()) write_member(out, "notes", notes);
  out.key("targets");
  out.begin_array();
  for (const analysis::Topology& topology : fleet) {
    const Host& host = *topology.host;
    out.begin_object();
    write_member(out, "name", host.target.name);
    write_member(out, "node", host.target.node);
    write_member(out, "unreachable", host.unreachable);
    for (const Section& section : sections) {
      if (!host.unreachable) section.json(out, topology, policy);
    }
    out.end_object();
  }
  out.end_array();
  out.end_object();
  return out.take() + "\n";
}

}  // namespace railcheck::render
