# Read after CmdStan's makefile, so that the adapter gets the flags of the models it is linked to.

.PHONY: stancompare-prepare stancompare-link

# Also makes what all models share, which two compiles at once would race for.
stancompare-prepare: $(ADAPTER).o $(CMDSTAN_MAIN_O) $(SUNDIALS_TARGETS) $(TBB_TARGETS) $(PRECOMPILED_MODEL_HEADER)

$(ADAPTER).o:
	$(COMPILE.cpp) -o $@ $(ADAPTER).cpp

stancompare-link:
	$(LINK.cpp) -shared $(MODEL).o $(ADAPTER).o $(LDLIBS) $(SUNDIALS_TARGETS) $(TBB_TARGETS) -o $(MODEL).so
