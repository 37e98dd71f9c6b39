# The airborne C-band radar that simulate.py flies. SI units.
carrier_hz: 5.3e9
range_sample_rate_hz: 100e6
prf_hz: 100
chirp_rate_hz_per_s: -34e12
pulse_length_s: 2.5e-6
first_sample_delay_s: 36e-6
effective_velocity_m_per_s: 150
doppler_centroid_hz: 230 # absolute: 30 Hz and 2 PRF
