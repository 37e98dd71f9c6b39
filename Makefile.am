includes = -include config.h -I$(builddir) -I$(srcdir) -I$(srcdir)/src -I$(srcdir)/include
library_cflags = $(patsubst -I%,-isystem %,$(filter-out -pthread,$(GLIB_CFLAGS) $(FFTW_CFLAGS) $(DEPS_CFLAGS) $(HDF5_CFLAGS) $(NATS_CFLAGS) $(PROJ_CFLAGS)))

AM_CPPFLAGS = $(includes) $(library_cflags) -DGP_MODULE_DIR='"$(pkglibdir)"' \
	-DGP_DATA_DIR='"$(pkgdatadir)"' -DGP_DOC_DIR='"$(docdir)"'
# The CUDA module links libgpbase too, so code is position-independent, with a section for each
# function that lets the module leave out those it does not call. The math flags let loops
# vectorise and change no result.
AM_CFLAGS = -std=gnu11 -pthread -fPIC -fno-semantic-interposition -ffunction-sections \
	-fno-math-errno -fno-trapping-math $(WARNINGS)
LDADD = libgpipe.a libgpbase.a $(DEPS_LIBS) $(HDF5_LIBS) $(NATS_LIBS) $(FFTW_LIBS) $(GLIB_LIBS) -lm

bin_PROGRAMS = gpipe
noinst_LIBRARIES = libgpbase.a libgpipe.a

libgpbase_a_SOURCES =
libgpipe_a_SOURCES =
BUILT_SOURCES = preludes.inc stages.inc web_files.inc

include kernels/sources.am
include src/util/sources.am
include src/frame/sources.am
include src/config/sources.am
include src/codegen/sources.am
include src/wire/sources.am
include src/formats/sources.am
include src/stages/sources.am
include src/stages/registry.am
include src/io/sources.am
include src/io/nats/sources.am
include src/pipeline/sources.am
include src/plan/sources.am
include src/exec/sources.am
include src/engine/sources.am
include src/api/sources.am
include src/daemon/sources.am
include src/cli/sources.am

# The live page, as an array of bytes for each file

web_files = web/index.html web/live.css web/live.js web/diagram.js web/elements.js web/output.js \
	web/plot.js

web_files.inc: $(web_files)
	$(AM_V_GEN)for file in $(web_files); do \
		echo "{\"$${file#web}\", (const unsigned char[]){"; \
		od -An -v -tu1 $(srcdir)/$$file | sed 's/[0-9][0-9]*/&,/g'; echo '0}},'; \
	done >$@.tmp && mv $@.tmp $@

include kernels/cuda/module.am

# What the program makes from its own tables

nodist_man_MANS = generated/gpipe.1
completiondir = $(datadir)/bash-completion/completions
completion_DATA = generated/gpipe
pkgdata_DATA = generated/gpipe.schema.json

generate = $(AM_V_GEN)$(MKDIR_P) generated && ./gpipe generate $(1) >$@.tmp && mv $@.tmp $@

generated/gpipe.1: gpipe$(EXEEXT)
	$(call generate,man)
generated/gpipe: gpipe$(EXEEXT)
	$(call generate,bash)
generated/gpipe.schema.json: gpipe$(EXEEXT)
	$(call generate,schema)

# Files for /etc/gpipe, where the pipeline lies beside the daemon's file

etc_exampledir = $(pkgdatadir)/etc
etc_example_DATA = generated/gpipe.yaml pipelines/stream.yaml

generated/gpipe.yaml: conf/gpipe.yaml
	$(AM_V_GEN)$(MKDIR_P) generated && sed 's|\.\./pipelines/||' $< >$@

CLEANFILES = $(BUILT_SOURCES) $(cuda_products) \
	$(nodist_man_MANS) $(completion_DATA) $(pkgdata_DATA) generated/gpipe.yaml

include docs/sources.am

# Examples, which keep their relative paths when installed

pipelinesdir = $(pkgdatadir)/pipelines
dist_pipelines_DATA = \
	pipelines/backproject.yaml pipelines/cells.yaml pipelines/common_band.yaml \
	pipelines/deconvolve.yaml pipelines/diffraction.yaml pipelines/edges.yaml \
	pipelines/fmcw.yaml pipelines/ground_range.yaml pipelines/interferogram.yaml \
	pipelines/mimo.yaml pipelines/moving.yaml pipelines/ndvi.yaml pipelines/pca.yaml \
	pipelines/pulse_doppler.yaml pipelines/sam.yaml pipelines/sar.yaml pipelines/ships.yaml \
	pipelines/speckle.yaml pipelines/stream.yaml pipelines/unmix.yaml pipelines/wave.yaml \
	pipelines/worker.yaml

confdir = $(pkgdatadir)/conf
dist_conf_DATA = conf/gpipe.sbatch \
	conf/gpipe.service conf/gpipe.sysusers conf/gpipe.yaml conf/radar.yaml

nobase_dist_pkgdata_DATA = data/sar/echo.ci8 data/sar/radar.yaml data/sar/reflectors.ci8 \
	data/pair/first.npy data/pair/second.npy data/track/frames.npy \
	data/arc/history.npy data/arc/track.npy data/fmcw/movers.ci16 data/wave/pulse.npy \
	data/powder/frames.npy data/powder/mask.npy data/powder/q.npy \
	data/chart/blurred.tif data/chart/psf.csv \
	data/cells/flat.tif data/cells/psf.npy data/cells/stack.tif data/gates/gates.ci16 data/mimo/adc.bin \
	data/fields/counts.hdr data/fields/counts.img data/fields/dark.npy data/fields/white.npy \
	data/fields/reflectance.hdr data/fields/reflectance.img data/fields/library.csv

# Tests

TESTS =
AM_TESTS_ENVIRONMENT = export GPIPE='$(abs_builddir)/gpipe' PYTHON='$(PYTHON)';

check_PROGRAMS = faulty-device.so faulty-system.so
faulty_device_so_SOURCES = tests/faulty_device.c
faulty_device_so_LDFLAGS = -shared
faulty_system_so_SOURCES = tests/faulty_system.c
faulty_system_so_LDFLAGS = -shared
faulty_system_so_LDADD = -ldl

if HAVE_CHECK
check_PROGRAMS += unit-tests
TESTS += unit-tests
endif

unit_tests_CPPFLAGS = $(AM_CPPFLAGS) $(CHECK_CFLAGS)
unit_tests_LDADD = $(LDADD) $(CHECK_LIBS)
include tests/unit/sources.am

# Built by name, with clang and -fsanitize=fuzzer-no-link
EXTRA_PROGRAMS = fuzzer
fuzzer_SOURCES = tests/fuzz/parsers.c
fuzzer_LDFLAGS = -fsanitize=fuzzer

if HAVE_PYTEST
TESTS += tests/system/run
endif

# For clang-tidy
print-cppflags: $(BUILT_SOURCES)
	@echo $(AM_CPPFLAGS) $(CHECK_CFLAGS)

.PHONY: print-cppflags

EXTRA_DIST = $(cuda_sources) $(cuda_headers) kernels/cuda/module.map src/api/libgpipe.map $(web_files) web/.eslintrc.json $(preludes) \
	bench data debian dev pyproject.toml python tests/fuzz/seeds.py tests/requirements.txt \
	tests/plugin.c tests/run-on-gpu tests/system tests/tsan.supp

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +
