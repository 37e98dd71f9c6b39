// The four ways to find the nearest spectrum, and the second pass for a cube with dead bands.
#pragma once

#include "kernels/cuda/pixels.cuh"

extern "C" {
#include "kernels/ops/nearest_spectrum.h"
}

// Each way's struct starts with this.
struct Search {
    GpPrepared base;
    GpNearestSpectrum *run;
    GpNearestSpec spec; // for the passes below, with the library on the device in their order
};

// For every angle, or for more bands than the fused kernel has room for.
GpPrepareNearestSpectrum prepare_nearest_library;

// For a planar cube. It leaves dead bands out itself.
GpPrepareNearestSpectrum prepare_nearest_planar;

// For distances, with few bands or few references. It leaves dead bands out itself.
bool prepare_every_distance(Search *search, const GpNearestSpec *spec, GError **error);
GpNearestSpectrum search_every_distance;

// To follow the other two ways, which give no pixel of a cube with dead bands a class. Their
// kernels end at once for any other cube. The first is for distances, and is prepared as above.
GpNearestSpectrum search_live_distances;
bool prepare_live_bands(Search *search, const GpNearestSpec *spec, GError **error);
GpNearestSpectrum search_live_bands;
