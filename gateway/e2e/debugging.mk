# The manual's pipelines need jq. Go cannot build it, so without micromamba it is the system's.
ifneq ($(MICROMAMBA),)
JQ := $(call tool,jq,1.8.1,jq,)
test-e2e: $(JQ)
endif
