#include "stages/radar.h"

#include <math.h>

enum { MAX_TAPS = 1 << 24 };

// clang-format off
#define RADAR_FIELDS(for_range, for_azimuth) {                                                     \
    {GP_OPTION(GpRadar, carrier_hz, REAL), .required = (for_azimuth), .positive = true,            \
     .unit = "Hz", .help = "The frequency at the middle of the pulse."},                           \
    {GP_OPTION(GpRadar, range_sample_rate_hz, REAL), .required = true, .positive = true,           \
     .unit = "Hz", .help = "Complex samples per second along a row."},                             \
    {GP_OPTION(GpRadar, prf_hz, REAL), .required = (for_azimuth), .positive = true,                \
     .unit = "Hz", .help = "Pulses per second."},                                                  \
    {GP_OPTION(GpRadar, chirp_rate_hz_per_s, REAL), .required = (for_range),                       \
     .unit = "Hz/s", .help = "Negative for a falling chirp."},                                     \
    {GP_OPTION(GpRadar, pulse_length_s, REAL), .required = true, .positive = true,                 \
     .unit = "s", .help = "The length of the chirp."},                                             \
    {GP_OPTION(GpRadar, first_sample_delay_s, REAL), .required = (for_azimuth), .max = 1000,       \
     .unit = "s", .help = "From the pulse's leading edge leaving to a row's first sample."},       \
    {GP_OPTION(GpRadar, effective_velocity_m_per_s, REAL), .required = (for_azimuth),              \
     .positive = true, .unit = "m/s", .help = "V in R = sqrt(R0^2 + V^2 t^2)."},                   \
    {GP_OPTION(GpRadar, doppler_centroid_hz, REAL), .required = (for_azimuth),                     \
     .unit = "Hz", .help = "Absolute, with its whole PRFs. Positive looks forward."},              \
    {GP_OPTION(GpRadar, doppler_bandwidth_hz, REAL), .positive = true,                             \
     .unit = "Hz", .help = "The band to focus around the centroid. Otherwise the whole PRF."},     \
    {GP_OPTION(GpRadar, pulse_gain_file, INPUT),                                                   \
     .help = "One factor per pulse, as raw float32 or .npy. range_compress multiplies it in."},    \
    {0}}
// clang-format on

const GpOption gp_range_radar_fields[] = RADAR_FIELDS(true, false);
const GpOption gp_azimuth_radar_fields[] = RADAR_FIELDS(false, true);

/* A comparison with a value that was not given is false, so that check passes. */
bool gp_radar_check(const GpRadar *radar, GError **error) {
    double rate = radar->range_sample_rate_hz, samples = radar->pulse_length_s * rate;
    double sweep = fabs(radar->chirp_rate_hz_per_s) * radar->pulse_length_s;
    double highest_doppler =
        2 * radar->effective_velocity_m_per_s * radar->carrier_hz / GP_LIGHT_M_PER_S;
    if (samples < 1 || samples > MAX_TAPS)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "the pulse is %g samples long; give pulse_length_s in seconds and "
                       "range_sample_rate_hz in Hz",
                       samples);
    if (sweep > 1.5 * rate || sweep * radar->pulse_length_s < 1e-3)
        return gp_fail(
            error, GP_ERROR_CONFIG,
            "the chirp sweeps %g Hz and is sampled at %g Hz; give chirp_rate_hz_per_s in "
            "Hz/s and pulse_length_s in seconds",
            sweep, rate);
    if (radar->carrier_hz < rate)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "carrier_hz is %g, below the sample rate; give it in Hz", radar->carrier_hz);
    if (fabs(radar->doppler_centroid_hz) > 0.9 * highest_doppler)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "doppler_centroid_hz is %g and straight ahead would be %g; check it, "
                       "carrier_hz and effective_velocity_m_per_s",
                       radar->doppler_centroid_hz, highest_doppler);
    if (radar->doppler_bandwidth_hz > radar->prf_hz)
        return gp_fail(error, GP_ERROR_CONFIG,
                       "doppler_bandwidth_hz is %g; give at most prf_hz, %g",
                       radar->doppler_bandwidth_hz, radar->prf_hz);
    return true;
}

/* Samples at times in [0, T), forgiving the rounding in a T that is a whole number of them. */
size_t gp_radar_taps(const GpRadar *radar) {
    return (size_t)ceil(radar->pulse_length_s * radar->range_sample_rate_hz - 1e-6);
}

GpInterval gp_radar_compressed_columns(const GpRadar *radar, size_t columns) {
    size_t taps = gp_radar_taps(radar), lead = taps / 2;
    return (GpInterval){(double)lead, (double)columns - (double)(taps - 1 - lead)};
}

void gp_radar_tag(const GpRadar *radar, json_t *tags) {
    json_t *values = json_object();
    for (const GpOption *field = gp_range_radar_fields; field->name; field++) {
        const double *value = (const double *)((const char *)radar + field->offset);
        if (field->type == GP_OPTION_REAL && !isnan(*value))
            gp_tags_set_number(values, field->name, *value);
    }
    json_object_set_new(tags, "radar", values);
    json_object_del(tags, "spacing");
    gp_tags_set_spacing(tags, 'x', GP_LIGHT_M_PER_S / 2 / radar->range_sample_rate_hz);
    if (!isnan(radar->effective_velocity_m_per_s / radar->prf_hz))
        gp_tags_set_spacing(tags, 'y', radar->effective_velocity_m_per_s / radar->prf_hz);
}
