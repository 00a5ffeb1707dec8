// NVTX serves one tool. When TRAINPROF_NEXT_NVTX_TOOL names a second, such as nsys, the probe loads
// it and passes every call on.
#pragma once

#include "probe/nvtx_forms.hpp"

namespace trainprof::probe {

// False if there is no such tool, or it declines.
bool attach_with_next_tool(NvtxGetExportTableFunc_t get_export_table);

// Extensions, such as the payloads of NCCL's ranges, are that tool's alone. Returns its result.
int hand_extension_to_next_tool(void* module);

}  // namespace trainprof::probe
