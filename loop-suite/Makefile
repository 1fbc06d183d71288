# `make` builds the programs, runs each under hprun and checks its profile. See README.md.

# The commands of the checkout or the installation that this folder is in, or else those on PATH.
HPRUN ?= $(firstword $(wildcard ../target/release/hprun ../../../bin/hprun) hprun)
HPPROF ?= $(firstword $(wildcard ../target/release/hpprof ../../../bin/hpprof) hpprof)
MPICC ?= mpicc
MPIEXEC ?= mpiexec -n 2
ifeq ($(origin FC),default)
FC = gfortran
endif
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
FFLAGS ?= -O2 -g
OPENMP_FLAGS ?= -fopenmp

PROGRAMS ?= serial threads openmp openmp-tasks fork fork-exec script mpi fortran cxx
EVENTS ?= CPUTIME cycles PAPI_TOT_CYC
TRACE ?= both
BUILD ?= build

# $(call unless_found,COMPILER,PROGRAM) is PROGRAM if COMPILER is missing.
unless_found = $(if $(shell command -v $(firstword $1)),,$2)
WITHOUT_COMPILER := $(call unless_found,$(MPICC),mpi) $(call unless_found,$(FC),fortran) \
	$(call unless_found,$(CXX),cxx)
BUILDABLE := $(filter-out $(WITHOUT_COMPILER),$(PROGRAMS))
LEFT_OUT := $(filter $(WITHOUT_COMPILER),$(PROGRAMS))

export HPRUN HPPROF MPIEXEC EVENTS TRACE BUILD LEFT_OUT

.PHONY: check programs clean always

check: programs
	@sh run.sh $(BUILDABLE)

programs: $(addprefix $(BUILD)/,$(BUILDABLE))

clean:
	rm -f $(addprefix $(BUILD)/,$(PROGRAMS) loops.mod)
	rm -rf $(BUILD)/results

$(BUILD):
	mkdir -p $@

$(BUILD)/openmp $(BUILD)/openmp-tasks: THREAD_FLAGS = $(OPENMP_FLAGS)
$(BUILD)/threads: THREAD_FLAGS = -pthread

# Everything is rebuilt every time, since the compilers may not be those of the last run.
$(BUILD)/%: %.c always | $(BUILD)
	$(CC) $(CFLAGS) $(THREAD_FLAGS) -o $@ $<

$(BUILD)/mpi: mpi.c always | $(BUILD)
	$(MPICC) $(CFLAGS) -o $@ $<

$(BUILD)/cxx: cxx.cpp always | $(BUILD)
	$(CXX) $(CXXFLAGS) -o $@ $<

# Compilers agree on no option that says where module files go.
$(BUILD)/fortran: fortran.f90 always | $(BUILD)
	cd $(BUILD) && $(FC) $(FFLAGS) -o fortran "$(CURDIR)/$<"

$(BUILD)/script: script.sh $(BUILD)/serial
	cp $< $@ && chmod +x $@
