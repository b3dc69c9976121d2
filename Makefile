# make         the program, at build/assay
# make demo    builds it and runs an example in each dialect
# make test    builds and runs the test suite
# make test-mpi  tests runs across processes, with Open MPI
# make test-peers  compares with coremltools, PyTorch, ONNX Runtime and TVM, which it installs
# make bench   times the program beside its baselines
# make bench-blame  measures `assay diff` on planted faults and honest back ends
# make lint    clang-format, clang-tidy, ruff and mypy

BUILD ?= build
CXXFLAGS ?= -O2
MAKEFLAGS += -j$(shell getconf _NPROCESSORS_ONLN) --no-builtin-rules

# The same bits everywhere: no fused multiply-add unless a kernel asks for one.
REQUIRED := -std=c++20 -fopenmp -ffp-contract=off -fno-math-errno -I. -isystem /usr/include/eigen3
WARNINGS := -Wall -Wextra -Wno-missing-field-initializers $(if $(WERROR),-Werror) 
COMPILE = $(CXX) $(REQUIRED) $(WARNINGS) $(CPPFLAGS) $(CXXFLAGS) -MMD -MP
LDLIBS := -lfmt -lsleef -lxxhash -lzip -lmodpbase64

sources = $(sort $(shell find $(1) -name '*.cpp'))
objects = $(patsubst %.cpp,$(BUILD)/%.o,$(call sources,$(1)))

# The vector kernels are compiled once more for each wider instruction set. Those objects come last, so that the linker
# takes any inline function that they share with the rest from code that every CPU runs. Likewise the library comes
# before the code that is not optimized.
ifneq ($(findstring x86_64,$(shell $(CXX) -dumpmachine 2>/dev/null || uname -m)),)
WIDER := $(BUILD)/ops/simd/avx2.o $(BUILD)/ops/simd/avx512.o
endif
FLAGS_avx2 := -mavx2 -mfma -mf16c
FLAGS_avx512 := $(FLAGS_avx2) -mavx512f -mavx512dq -mavx512bw -mavx512vl
LIBRARY := $(call objects,ir ops io parsers interp golden)

.PHONY: all bench bench-blame demo test lint clean dependencies mpi-dependencies test-mpi test-peers
all: $(BUILD)/assay

dependencies:
	@CXX="$(CXX)" scripts/dependencies.sh

mpi-dependencies: dependencies
	@CXX="$(CXX)" scripts/dependencies.sh mpi

# `make MPI=1` lets mpirun start the program. The stamp relinks it when that choice changes.
FRONT := $(patsubst %.cpp,$(BUILD)/%.o,$(wildcard cli/*.cpp))
LAUNCHER := $(if $(MPI),mpi,alone)
$(BUILD)/assay: $(LIBRARY) $(FRONT) $(BUILD)/cli/launchers/$(LAUNCHER).o $(WIDER) $(BUILD)/launcher-$(LAUNCHER).stamp
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -fopenmp $(filter %.o,$^) $(LDLIBS) $(if $(MPI),$(MPI_LIBS)) -o $@

$(BUILD)/launcher-%.stamp:
	@mkdir -p $(@D) && rm -f $(BUILD)/launcher-*.stamp && touch $@

$(BUILD)/assay-mpi: $(LIBRARY) $(FRONT) $(BUILD)/cli/launchers/mpi.o $(WIDER)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -fopenmp $^ $(LDLIBS) $(MPI_LIBS) -o $@

MPI_FLAGS = $(patsubst -I%,-isystem %,$(shell mpicc --showme:compile))
MPI_LIBS = $(shell mpicc --showme:link)
$(BUILD)/cli/launchers/mpi.o: cli/launchers/mpi.cpp | mpi-dependencies
	@mkdir -p $(@D)
	$(COMPILE) $(MPI_FLAGS) -c $< -o $@

$(BUILD)/assay-tests: $(LIBRARY) $(call objects,tests) $(WIDER)
	$(CXX) $(CXXFLAGS) $(LDFLAGS) -fopenmp $^ $(LDLIBS) -o $@

# Code that is not hot compiles in half the time at a lower level.
HOT_OPS := compression quantization sparsity indexing ordering
UNOPTIMIZED := $(filter-out %/mpi.o,$(call objects,cli tests))
LESS_OPTIMIZED := $(call objects,golden/check golden/cut) $(filter-out $(HOT_OPS:%=$(BUILD)/ops/defs/%.o),$(call objects,ops/defs)) \
  $(patsubst %,$(BUILD)/%.o,io/json golden/manifest golden/info golden/plan golden/diff/report parsers/mil/bundle)
$(LESS_OPTIMIZED): private CXXFLAGS += -O1

$(UNOPTIMIZED): $(BUILD)/%.o: %.cpp $(BUILD)/unoptimized.h.gch
	@mkdir -p $(@D)
	$(COMPILE) -O0 -include $(BUILD)/unoptimized.h -c $< -o $@

$(BUILD)/%.o: %.cpp $(BUILD)/optimized.h.gch
	@mkdir -p $(@D)
	$(COMPILE) -include $(BUILD)/optimized.h -c $< -o $@

$(BUILD)/unoptimized.h.gch: private CXXFLAGS += -O0
$(BUILD)/optimized.h.gch $(BUILD)/unoptimized.h.gch: %.gch: scripts/precompiled.h | dependencies
	@mkdir -p $(@D) && cp $< $*
	$(COMPILE) -x c++-header -c $* -o $@

# GCC 12 warns about the undefined lanes in its own AVX-512 headers.
$(WIDER): $(BUILD)/ops/simd/%.o: ops/simd/instruction_set.cpp | dependencies
	@mkdir -p $(@D)
	$(COMPILE) $(FLAGS_$*) -DASSAY_ISA=$* -DEigen=Eigen_$* -Wno-uninitialized -c $< -o $@

demo: $(BUILD)/assay
	@examples/demo.sh $(BUILD)

test: $(BUILD)/assay $(BUILD)/assay-tests
	ASSAY=$(abspath $(BUILD)/assay) $(BUILD)/assay-tests
	ASSAY=$(abspath $(BUILD)/assay) ASSAY_SIMD=baseline $(BUILD)/assay-tests

test-mpi: $(BUILD)/assay-mpi $(BUILD)/assay-tests
	ASSAY=$(abspath $(BUILD)/assay-mpi) $(BUILD)/assay-tests --no-skip --test-suite=mpi

lint: mpi-dependencies
	scripts/lint.sh $(REQUIRED) $(MPI_FLAGS)

# TVM 0.27 crashes on printing its metadata under apache-tvm-ffi 0.1.16.
PEERS = $$(scripts/python.sh peers numpy torch onnx onnxruntime onnxscript coremltools transformers timm scikit-learn pytest \
  apache-tvm==0.27.0.post1 apache-tvm-ffi==0.1.14.post1)
ACCEPTANCE ?= ../shared/acceptance
test-peers: $(BUILD)/assay
	ASSAY=$(abspath $<) $(PEERS) -m pytest -q -p no:cacheprovider tests/peers

bench: $(BUILD)/assay
	$(PEERS) bench/speed.py $(ACCEPTANCE) --assay $<
	$(PEERS) bench/ops.py --assay $<
	$(PEERS) bench/models.py $(BUILD)/models --assay $<

bench-blame: $(BUILD)/assay
	$(PEERS) bench/blame/main.py --assay $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)
