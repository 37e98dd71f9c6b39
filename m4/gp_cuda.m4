# GP_CUDA: finds a CUDA toolkit by building a probe as the module will be built.
# Sets NVCC, CUDA_ARCH_FLAGS, CUDA_LIBS, the conditional HAVE_CUDA and $cuda_summary.
AC_DEFUN([GP_CUDA], [
AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--with-cuda@<:@=DIR@:>@], [require CUDA, from DIR if given (default: use it if found)])],
  [], [with_cuda=auto])
AC_ARG_WITH([cuda-arch],
  [AS_HELP_STRING([--with-cuda-arch=LIST], [build for these architectures only, such as 90 or 80,86])],
  [], [with_cuda_arch=75,80,86,89,90])
AC_ARG_VAR([NVCC], [the CUDA compiler])
AC_ARG_VAR([NVCCFLAGS], [flags for the CUDA compiler])
: "${NVCCFLAGS=-O3 -lineinfo}"

have_cuda=no
cuda_summary="no (disabled)"
AS_IF([test "$with_cuda" != no], [
  AS_CASE([$with_cuda],
    [yes|auto], [cuda_path="$PATH:${CUDA_HOME:-/usr/local/cuda}/bin"],
    [cuda_path="$with_cuda/bin"])
  AC_PATH_PROG([NVCC], [nvcc], [], [$cuda_path])
  cuda_summary="no (nvcc was not found)"
])
AS_IF([test "$with_cuda" != no && test -n "$NVCC"], [
  cuda_archs=
  for cuda_arch in $(echo "$with_cuda_arch" | sed 's/sm_//g; s/,/ /g'); do
    CUDA_ARCH_FLAGS="$CUDA_ARCH_FLAGS -gencode arch=compute_$cuda_arch,code=sm_$cuda_arch"
    cuda_archs="$cuda_archs sm_$cuda_arch"
  done
  # The driver compiles PTX for cards newer than these.
  CUDA_ARCH_FLAGS="$CUDA_ARCH_FLAGS -gencode arch=compute_$cuda_arch,code=compute_$cuda_arch"
  CUDA_LIBS="-lcufft"
  cuda_lib=$(dirname "$(dirname "$(readlink -f "$NVCC")")")/lib64
  AS_IF([test -d "$cuda_lib"], [CUDA_LIBS="$CUDA_LIBS -Xlinker -rpath,$cuda_lib"])

  AC_MSG_CHECKING([whether $NVCC builds a kernel for$cuda_archs])
  cat >conftest.cu <<'PROBE'
#include <cufft.h>
__global__ void probe(const __grid_constant__ int value) {}
int main() { cufftHandle plan; probe<<<1, 1>>>(0); return cufftCreate(&plan); }
PROBE
  AS_IF([$NVCC -std=c++20 $NVCCFLAGS $CUDA_ARCH_FLAGS conftest.cu -o conftest $CUDA_LIBS >&AS_MESSAGE_LOG_FD 2>&1],
    [have_cuda=yes; cuda_summary="$NVCC,$cuda_archs and PTX"],
    [cuda_summary="no ($NVCC fails the probe; see config.log, and use CUDA 12 or later)"])
  rm -f conftest.cu conftest
  AC_MSG_RESULT([$have_cuda])
])
AS_IF([test "$have_cuda" = no && test "$with_cuda" != no && test "$with_cuda" != auto],
  [AC_MSG_ERROR([CUDA was required: $cuda_summary])])
AC_SUBST([CUDA_ARCH_FLAGS])
AC_SUBST([CUDA_LIBS])
AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])
])
