# A radar file to copy and fill in. SI units; docs/guide/sar.md gives the conventions.
carrier_hz: 9.6e9
range_sample_rate_hz: 150e6
prf_hz: 1000
chirp_rate_hz_per_s: 24e12 # negative for a falling chirp
pulse_length_s: 5e-6
first_sample_delay_s: 60e-6 # from the pulse's leading edge leaving to a row's first sample
effective_velocity_m_per_s: 120
doppler_centroid_hz: 0 # absolute, with its whole PRFs; positive looks forward

# doppler_bandwidth_hz: 400 # focus only this band, in place of the whole PRF
# pulse_gain_file: gains.f32 # one float32 per pulse, multiplied in
