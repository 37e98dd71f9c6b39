# Builds liblu_solve.so against an installed gpipe. It has the CUDA code too if nvcc is found;
# `make NVCC=` leaves that out.
NVCC ?= $(shell PATH=$$PATH:/usr/local/cuda/bin command -v nvcc)
CFLAGS ?= -O2 -Wall -Wextra
NVCCFLAGS ?= -O2
GPIPE_CFLAGS ?= $(shell pkg-config --cflags gpipe)

ifeq ($(NVCC),)
liblu_solve.so: lu_solve.o
	$(CC) -shared -o $@ $^ -llapacke
else
CPPFLAGS += -DWITH_CUDA
liblu_solve.so: lu_solve.o lu_solve_cuda.o
	$(NVCC) -shared -o $@ $^ -llapacke -lcublas -Xlinker -rpath,$(dir $(realpath $(NVCC)))../lib64
endif

lu_solve.o: lu_solve.c lu_solve.h
	$(CC) $(CPPFLAGS) $(GPIPE_CFLAGS) $(CFLAGS) -fPIC -fvisibility=hidden -c $<

lu_solve_cuda.o: lu_solve_cuda.cu lu_solve.h
	$(NVCC) $(GPIPE_CFLAGS) $(NVCCFLAGS) -Xcompiler -fPIC,-fvisibility=hidden -c $<

check: liblu_solve.so
	gpipe verify solve.yaml --shape 40,30,6,6 --axes yxij

clean:
	rm -f liblu_solve.so *.o

.PHONY: check clean
