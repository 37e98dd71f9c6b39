/* Estimates the Doppler centroid from range-compressed xy data. docs/guide/sar.md gives the method.
 */
#pragma once

#include "stages/radar/radar.h"

typedef struct {
    size_t columns, rows;
    int max_lag;       /* of the products, in columns; 0 if the ambiguity is given */
    size_t group, lag; /* power is averaged over `group` pulses, and compared `lag` groups apart */
    size_t power_offset, bytes; /* in scratch, and the same on the host */
} GpCentroidAnalysis;

GpCentroidAnalysis gp_centroid_analysis(const GpRadar *radar, size_t rows, size_t columns);
bool gp_centroid_enqueue(const GpCentroidAnalysis *analysis, const GpWork *work, GError **error);

/* From the host's scratch. `confidence` is the chance that the estimate has the right whole PRFs
 * and is within a twentieth of one. */
bool gp_centroid_estimate(const GpCentroidAnalysis *analysis, const GpRadar *radar,
                          const void *measured, double *centroid_hz, double *confidence,
                          GError **error);
