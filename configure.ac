AC_INIT([gpipe], [0.2.0])
AC_CONFIG_SRCDIR([src/cli/main.c])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIRS([m4])
AC_CONFIG_HEADERS([config.h])
AM_INIT_AUTOMAKE([foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

: "${CFLAGS=-O3 -g}"
AC_PROG_CC
AC_USE_SYSTEM_EXTENSIONS
AC_SYS_LARGEFILE
AC_SUBST([ARFLAGS], [cr])
AM_PROG_AR
AC_PROG_RANLIB

PKG_CHECK_MODULES([GLIB], [glib-2.0 >= 2.68 gmodule-no-export-2.0])
# Using a function that is newer than that is then a warning, with any GLib.
AC_DEFINE([GLIB_VERSION_MIN_REQUIRED], [GLIB_VERSION_2_68], [The oldest GLib that is supported.])
AC_DEFINE([GLIB_VERSION_MAX_ALLOWED], [GLIB_VERSION_2_68], [The newest GLib interface in use.])
PKG_CHECK_MODULES([FFTW], [fftw3 >= 3.3.5 fftw3f >= 3.3.5])
FFTW_LIBS="-lfftw3_threads -lfftw3f_threads $FFTW_LIBS"
PKG_CHECK_MODULES([DEPS], [yaml-0.1 jansson >= 2.13 libtiff-4 >= 4.3 libpng >= 1.6 zlib openblas
  lapacke libzmq >= 4.3 libsystemd libmicrohttpd >= 0.9.72 libcbor >= 0.8 liblz4 libturbojpeg >= 2.1
  blosc >= 1.16 libdeflate libzstd >= 1.4])
PKG_CHECK_MODULES([CHECK], [check >= 0.13], [have_check=yes], [have_check=no])
AM_CONDITIONAL([HAVE_CHECK], [test "$have_check" = yes])

AC_ARG_WITH([nats],
  [AS_HELP_STRING([--without-nats], [leave out the nats source and sink, even if libnats is there])])
have_nats=no
AS_IF([test "$with_nats" != no],
  [PKG_CHECK_MODULES([NATS], [libnats >= 3.4], [have_nats=yes],
    [AS_IF([test "$with_nats" = yes], [AC_MSG_ERROR([--with-nats needs libnats 3.4 or later])])])])
AM_CONDITIONAL([HAVE_NATS], [test "$have_nats" = yes])
AS_IF([test "$have_nats" = yes], [nats_flag=1], [nats_flag=0])
AC_DEFINE_UNQUOTED([HAVE_NATS], [$nats_flag], [1 with libnats, else 0.])

AC_ARG_WITH([hdf5],
  [AS_HELP_STRING([--without-hdf5], [leave out HDF5 and NeXus files, even if libhdf5 is there])])
have_hdf5=no
AS_IF([test "$with_hdf5" != no],
  [PKG_CHECK_MODULES([HDF5], [hdf5 >= 1.10.7],
    [saved_cppflags=$CPPFLAGS
     CPPFLAGS="$CPPFLAGS $HDF5_CFLAGS"
     AC_CHECK_DECL([H5_HAVE_THREADSAFE], [have_hdf5=yes],
       [have_hdf5="no (libhdf5 is not thread-safe)"; HDF5_LIBS=], [[#include <hdf5.h>]])
     CPPFLAGS=$saved_cppflags],
    [:])])
AS_IF([test "$with_hdf5" = yes && test "$have_hdf5" != yes],
  [AC_MSG_ERROR([--with-hdf5 needs a thread-safe libhdf5, 1.10.7 or later])])
AM_CONDITIONAL([HAVE_HDF5], [test "$have_hdf5" = yes])

# PROJ is not linked. It is slow to load, so the program opens it by name when a file needs it.
AC_ARG_WITH([proj],
  [AS_HELP_STRING([--without-proj], [convert only the commonest coordinate systems between formats])])
have_proj=no
AS_IF([test "$with_proj" != no],
  [PKG_CHECK_MODULES([PROJ], [proj >= 8], [have_proj=yes],
    [AS_IF([test "$with_proj" = yes], [AC_MSG_ERROR([--with-proj needs PROJ 8 or later])])])])
AS_IF([test "$have_proj" = yes],
  [proj_flag=1
   AC_CHECK_TOOL([OBJDUMP], [objdump])
   proj_library=$($OBJDUMP -p "$($PKG_CONFIG --variable=libdir proj)/libproj.so" | sed -n 's/ *SONAME *//p')
   AC_DEFINE_UNQUOTED([PROJ_LIBRARY], ["$proj_library"], [The name under which PROJ is loaded.])],
  [proj_flag=0])
AC_DEFINE_UNQUOTED([HAVE_PROJ], [$proj_flag], [1 with PROJ, else 0.])

AC_CACHE_CHECK([whether functions can be compiled again for AVX2], [gp_cv_target_clones],
  [AC_LINK_IFELSE(
    [AC_LANG_PROGRAM(
      [[__attribute__((target_clones("arch=x86-64-v3", "default"))) int f(void) { return 0; }]],
      [[return f();]])],
    [gp_cv_target_clones=yes], [gp_cv_target_clones=no])])
AS_IF([test "$gp_cv_target_clones" = yes],
  [AC_DEFINE([HAVE_TARGET_CLONES], [1], [Functions can be cloned for x86-64-v3.])])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
WARNINGS="-Wall -Wextra -Wno-unused-parameter -Wshadow -Wformat=2 -Wvla -Wmissing-prototypes"
AS_IF([test "$enable_werror" = yes],
  [WARNINGS="$WARNINGS -Werror"; NVCC_WARNINGS="-Werror all-warnings -Xcompiler -Werror"])
AC_SUBST([WARNINGS])
AC_SUBST([NVCC_WARNINGS])

GP_CUDA

AC_ARG_VAR([PYTHON], [Python with the packages in tests/requirements.txt, for the system tests])
AC_PATH_PROG([PYTHON], [python3], [false])
AC_MSG_CHECKING([whether $PYTHON can run the system tests])
AS_IF(["$PYTHON" -c 'import numpy, PIL, pytest, scipy, tifffile, xdist, zmq' 2>/dev/null],
  [have_pytest=yes], [have_pytest=no])
AC_MSG_RESULT([$have_pytest])
AM_CONDITIONAL([HAVE_PYTEST], [test "$have_pytest" = yes])

AC_CONFIG_FILES([Makefile gpipe.pc:src/api/gpipe.pc.in])
AC_OUTPUT

AS_IF([test "$have_check" = no], [have_check="no (Check is missing)"])
AS_IF([test "$have_pytest" = no], [have_pytest="no (see tests/requirements.txt)"])
cat <<SUMMARY

$PACKAGE_STRING
  prefix:        $prefix
  compiler:      $CC $CFLAGS
  CUDA:          $cuda_summary
  HDF5:          $have_hdf5
  NATS:          $have_nats
  PROJ:          $have_proj
  unit tests:    $have_check
  system tests:  $have_pytest

SUMMARY
