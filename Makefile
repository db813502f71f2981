# Each target is a task of scripts/dev.py, which also runs where there is no make.
PYTHON ?= python3
TASKS = demo setup test test-slow simulate benchmark docs lock

.PHONY: $(TASKS)
$(TASKS):
	@$(PYTHON) scripts/dev.py $@ $(ARGS)

simulate: ARGS = $(or $(WORLD),all) $(or $(COUNT),10000) $(SEED)
