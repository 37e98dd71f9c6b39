// cuFFT over a batch of contiguous complex lines, in place and unscaled.
//
// The plan owns no work area. Each run is given its stream's own, which cuFFT documents as the
// way to overlap runs of one plan.
#pragma once

#include "kernels/cuda/cuda.cuh"

#include <cufft.h>

struct LibraryFft {
    cufftHandle plan;
    bool created;
    size_t work_bytes;

    bool init(size_t length, size_t lines, GError **error);
    void clear();
    bool run(GpStream *stream, void *lines, void *work, int direction, GError **error) const;
};
