#pragma once

#include "model/system_info.h"
#include "target/collect/path.h"

namespace railcheck::collect {

SystemInfo read_system_info(const TargetPath& root);
Drivers read_drivers(const TargetPath& root);

}  // namespace railcheck::collect
