#include "target/verbs/api.h"

namespace railcheck {

Result<VerbsApi> VerbsApi::bind(const Library& loaded) { return loaded.bind<VerbsApi>(); }

}  // namespace railcheck
