// What every op's header needs to declare itself.
//
// `<op>/<op>.h` holds the schema and a front function that checks the arguments, makes them
// contiguous and allocates the results. It then calls `<op>_kernel`, which `<op>_cpu.cpp` and
// `<op>_cuda.cu` each define. A library links one of the two, and so includes the header once.
#pragma once

#include <torch/csrc/stable/library.h>

#include "common/checks.h"
#include "common/dispatch.h"
#include "common/tensor.h"

#ifdef PCDET3D_CUDA
// The CPU library is always loaded first, and has defined the schema.
#define PCDET3D_OP(name, signature) \
  STABLE_TORCH_LIBRARY_IMPL(pcdet3d, CUDA, m) { m.impl(#name, TORCH_BOX(&name)); }
#else
#define PCDET3D_OP(name, signature)                                     \
  STABLE_TORCH_LIBRARY_FRAGMENT(pcdet3d, m) { m.def(#name signature); } \
  STABLE_TORCH_LIBRARY_IMPL(pcdet3d, CPU, m) { m.impl(#name, TORCH_BOX(&name)); }
#endif
