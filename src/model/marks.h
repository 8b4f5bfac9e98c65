#pragma once

// Marks for the members of a Host. `snapshot --redact` and `diff` follow them. A mark on a list, a map or a
// Fact holds for the values in it.

#include "base/reflect.h"

namespace railcheck {

// `diff` compares it only between two snapshots of the same machine.
inline constexpr Marks kPerMachine{1U << 1U};
// `diff` never compares it: it changes by itself, or it repeats another member.
inline constexpr Marks kVolatile{1U << 2U};

// Each member that holds text needs one of the marks below. Without one, redaction drops the text and a test
// fails. IP addresses are replaced in all text but versions and serial numbers.

// A word of the kernel or a driver. Names are not sought here: a host called "ib0" must not change a fact.
inline constexpr Marks kPlain{1U << 3U};
inline constexpr Marks kAddress{1U << 4U};   // an IP address, a subnet or a GID
inline constexpr Marks kVersion{1U << 5U};   // kept, although it can look like an IPv4 address
inline constexpr Marks kSerial{1U << 6U};    // a MAC address, a GUID or a serial number; implies kPerMachine
inline constexpr Marks kFreeText{1U << 7U};  // a message, a path or a value, which may mention any name
inline constexpr Marks kSettingLine{1U << 8U};  // free text of the form NAME=value

// The name of a host, a namespace and so on. With "host" it becomes host-1, also where free text mentions it.
constexpr Marks name_of_a(std::string_view kind) { return {.stand_in = kind}; }

}  // namespace railcheck
