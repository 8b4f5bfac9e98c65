#pragma once

#include <string>
#include <string_view>

namespace railcheck::render {

// A fact's path in a snapshot, in words: "network.interfaces.mtu" is "interface MTU".
std::string fact_name(std::string_view path);

}  // namespace railcheck::render
