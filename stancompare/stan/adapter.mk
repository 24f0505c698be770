# Read after CmdStan's makefile, so that the adapter gets the flags of the models it is linked to.

.PHONY: stancompare-prepare stancompare-solvers stancompare-link

# Also makes what all models share, which two compiles at once would race for.
stancompare-prepare: $(ADAPTER).o $(CMDSTAN_MAIN_O) $(SUNDIALS_TARGETS) $(TBB_TARGETS) $(PRECOMPILED_MODEL_HEADER)

$(ADAPTER).o:
	$(COMPILE.cpp) -o $@ $(ADAPTER).cpp

# CmdStan's own SUNDIALS archives are not position-independent, so a shared library needs copies that are.
SOLVER_OBJECTS = $(patsubst $(SUNDIALS)/%,$(dir $(SOLVERS))%,\
  $(sort $(SUNDIALS_CVODES) $(SUNDIALS_IDAS) $(SUNDIALS_KINSOL) $(SUNDIALS_NVECSERIAL)))

stancompare-solvers: $(SOLVER_OBJECTS)
	$(AR) -rs $(SOLVERS) $^

$(SOLVER_OBJECTS): $(dir $(SOLVERS))%.o: $(SUNDIALS)/%.c
	@mkdir -p $(dir $@)
	$(CXX) -x c -c -fPIC -O$(O) $(CXXFLAGS_SUNDIALS) $(CPPFLAGS_SUNDIALS) $(INC_SUNDIALS) \
	  -include $(SUNDIALS)/include/stan_sundials_printf_override.hpp $< -o $@

stancompare-link:
	$(LINK.cpp) -shared $(MODEL).o $(ADAPTER).o $(LDLIBS) $(SOLVERS) $(TBB_TARGETS) -o $(MODEL).so
