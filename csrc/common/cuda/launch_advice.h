// The fix for a launch that failed because this build does not suit the machine.
#pragma once

namespace pcdet3d {

#define PCDET3D_REBUILD \
  " On this machine, in pcdet3d's checkout, run:\n    TORCH_CUDA_ARCH_LIST=native pip install ."

// Follows CUDA's own text for `status`, a cudaError_t; empty for failures of other kinds.
inline const char* launch_advice(int status) {
  switch (status) {
    case 35:   // cudaErrorInsufficientDriver
    case 36:   // cudaErrorCallRequiresNewerDriver
    case 222:  // cudaErrorUnsupportedPtxVersion
      return ". pcdet3d was built with a CUDA too new for this driver." PCDET3D_REBUILD;
    case 98:   // cudaErrorInvalidDeviceFunction
    case 209:  // cudaErrorNoKernelImageForDevice
      return ". pcdet3d was not built for this GPU's architecture." PCDET3D_REBUILD;
    default:
      return "";
  }
}

}  // namespace pcdet3d
