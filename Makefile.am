includes = -include config.h -I$(builddir) -I$(srcdir) -I$(srcdir)/src
library_cflags = $(patsubst -I%,-isystem %,$(filter-out -pthread,$(GLIB_CFLAGS) $(FFTW_CFLAGS) $(DEPS_CFLAGS)))

AM_CPPFLAGS = $(includes) $(library_cflags) -DGP_MODULE_DIR='"$(pkglibdir)"'
# Position-independent, because the CUDA module links libgpbase too. The math flags let loops
# vectorise and change no result.
AM_CFLAGS = -std=gnu11 -pthread -fPIC -fno-semantic-interposition -fno-math-errno \
	-fno-trapping-math $(WARNINGS)
LDADD = libgpipe.a libgpbase.a $(DEPS_LIBS) $(FFTW_LIBS) $(GLIB_LIBS) -lm

bin_PROGRAMS = gpipe
noinst_LIBRARIES = libgpbase.a libgpipe.a

libgpbase_a_SOURCES = \
	src/core/component.h \
	src/core/dtype.c src/core/dtype.h \
	src/core/error.c src/core/error.h \
	src/core/frame.c src/core/frame.h \
	src/core/layout.c src/core/layout.h \
	src/core/node.c src/core/node.h \
	src/core/numeric.c src/core/numeric.h \
	src/core/option_help.c \
	src/core/options.c src/core/options.h \
	src/core/pool.c src/core/pool.h \
	src/core/queue.c src/core/queue.h \
	src/core/tags.c src/core/tags.h \
	src/core/template.c src/core/template.h \
	src/core/text.c src/core/text.h \
	src/core/ticket.c src/core/ticket.h \
	src/core/yaml_reader.c src/core/yaml_reader.h \
	kernels/block_mean.h \
	kernels/device.h \
	kernels/focus.c kernels/focus.h \
	kernels/line_filter.c kernels/line_filter.h \
	kernels/magnitude.h \
	kernels/memory.c kernels/memory.h \
	kernels/operation.c kernels/operation.h \
	kernels/portable.h \
	kernels/stretch.h \
	kernels/swap_axes.h \
	kernels/widen.h

libgpipe_a_SOURCES = \
	kernels/device.c \
	kernels/cpu/backend.c \
	kernels/cpu/block_mean.c \
	kernels/cpu/cpu.h \
	kernels/cpu/fft.c kernels/cpu/fft.h \
	kernels/cpu/focus.c \
	kernels/cpu/line_filter.c \
	kernels/cpu/magnitude.c \
	kernels/cpu/stream.c \
	kernels/cpu/stretch.c \
	kernels/cpu/swap_axes.c \
	kernels/cpu/widen.c \
	src/formats/array.c src/formats/array.h \
	src/formats/npy.c \
	src/formats/output.c src/formats/output.h \
	src/formats/png.c \
	src/formats/raw.c \
	src/formats/reader.c src/formats/reader.h \
	src/formats/stored.c src/formats/stored.h \
	src/formats/tiff_handle.c src/formats/tiff_handle.h \
	src/formats/tiff_writer.c src/formats/tiff_writer.h \
	src/formats/writer.c src/formats/writer.h \
	src/stages/adapters.c src/stages/adapters.h \
	src/stages/azimuth_compress.c \
	src/stages/corner_turn.c \
	src/stages/lines.c src/stages/lines.h \
	src/stages/magnitude.c \
	src/stages/matched_filter.c \
	src/stages/multilook.c \
	src/stages/radar.c src/stages/radar.h \
	src/stages/range_compress.c \
	src/stages/registry.c \
	src/stages/stage.c src/stages/stage.h \
	src/stages/stretch.c \
	src/stages/stripmap.c src/stages/stripmap.h \
	src/stages/window.c src/stages/window.h \
	src/io/file_list.c src/io/file_list.h \
	src/io/file_sink.c \
	src/io/file_source.c \
	src/io/ledger.c src/io/ledger.h \
	src/io/registry.c \
	src/io/sink.h \
	src/io/source.c src/io/source.h \
	src/pipeline/pipeline.c src/pipeline/pipeline.h \
	src/pipeline/variables.c src/pipeline/variables.h \
	src/engine/accounts.c src/engine/accounts.h \
	src/engine/ends.c src/engine/ends.h \
	src/engine/engine.c src/engine/engine.h \
	src/engine/placement.c \
	src/engine/plan.c src/engine/plan.h \
	src/engine/slot.c src/engine/slot.h \
	src/engine/slot_pool.c src/engine/slot_pool.h \
	src/engine/timing.c src/engine/timing.h

gpipe_SOURCES = \
	src/cli/bench.c \
	src/cli/check.c \
	src/cli/cli.c src/cli/cli.h \
	src/cli/devices.c \
	src/cli/main.c \
	src/cli/report.c src/cli/report.h \
	src/cli/run.c \
	src/cli/stages.c

# The CUDA module

cuda_sources = \
	kernels/cuda/backend.cu \
	kernels/cuda/block_mean.cu \
	kernels/cuda/focus.cu \
	kernels/cuda/library_fft.cu \
	kernels/cuda/line_filter.cu \
	kernels/cuda/magnitude.cu \
	kernels/cuda/stretch.cu \
	kernels/cuda/swap_axes.cu \
	kernels/cuda/widen.cu

cuda_headers = \
	kernels/cuda/block_fft.cuh \
	kernels/cuda/cuda.cuh \
	kernels/cuda/library_fft.cuh

cuda_objects = $(cuda_sources:.cu=.o)

if HAVE_CUDA
moduledir = $(pkglibdir)
module_DATA = gpipe-cuda.so

# Division and square roots may be off by two units in the last place, at a fifth of the cost.
nvcc_flags = -std=c++20 -prec-div=false -prec-sqrt=false -Xcompiler -fPIC,-Wall,-Wextra \
	$(NVCC_WARNINGS) $(CUDA_ARCH_FLAGS) $(NVCCFLAGS)

$(cuda_objects): %.o: %.cu config.h Makefile
	@$(MKDIR_P) $(@D)
	$(AM_V_GEN)$(NVCC) $(nvcc_flags) $(includes) $(library_cflags) -MMD -MP -MF $@.d -c $< -o $@

gpipe-cuda.so: $(cuda_objects) libgpbase.a $(srcdir)/kernels/cuda/module.map
	$(AM_V_GEN)$(NVCC) $(CUDA_ARCH_FLAGS) -shared -o $@ $(cuda_objects) libgpbase.a $(CUDA_LIBS) \
		$(filter-out -pthread,$(FFTW_LIBS) $(GLIB_LIBS)) \
		-Xlinker --version-script=$(srcdir)/kernels/cuda/module.map

-include $(cuda_objects:=.d)
endif

CLEANFILES = gpipe-cuda.so $(cuda_objects) $(cuda_objects:=.d)

# Examples, which keep their relative paths when installed

pipelinesdir = $(pkgdatadir)/pipelines
dist_pipelines_DATA = \
	pipelines/sar.yaml

nobase_dist_pkgdata_DATA = data/sar/echo.ci8 data/sar/radar.yaml

# Tests

TESTS =
AM_TESTS_ENVIRONMENT = export GPIPE='$(abs_builddir)/gpipe' PYTHON='$(PYTHON)';

if HAVE_CHECK
check_PROGRAMS = unit-tests
TESTS += unit-tests
endif

unit_tests_CPPFLAGS = $(AM_CPPFLAGS) $(CHECK_CFLAGS)
unit_tests_LDADD = $(LDADD) $(CHECK_LIBS)
unit_tests_SOURCES = \
	tests/unit/harness.c tests/unit/harness.h \
	tests/unit/test_core.c \
	tests/unit/test_engine.c \
	tests/unit/test_focus.c \
	tests/unit/test_formats.c \
	tests/unit/test_line_filter.c \
	tests/unit/test_pointwise.c \
	tests/unit/test_stretch.c \
	tests/unit/test_swap_axes.c

if HAVE_PYTEST
TESTS += tests/system/run
endif

# For clang-tidy
print-cppflags:
	@echo $(AM_CPPFLAGS:-DGP_MODULE_DIR=%=) $(CHECK_CFLAGS)

.PHONY: print-cppflags

EXTRA_DIST = $(cuda_sources) $(cuda_headers) kernels/cuda/module.map \
	README.md bench conf data dev docs pyproject.toml tests/requirements.txt tests/system

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -rf {} +
