.PHONY: soak

# Verbose, because the tests log what they measure. One package at a time, so that neither slows the other.
soak: build $(CONTROL_PLANE) $(HELM) ## Run the fault and load tests at full size; POSTERN_SOAK_TIME=10m and POSTERN_SOAK_SEED=1 vary them
	POSTERN_SOAK=1 go test -count=1 -timeout=0 -v ./gateway/e2e/faults $(TESTFLAGS)
	POSTERN_SOAK=1 go test -count=1 -timeout=20m -v -run EvictionBurst ./gateway/e2e/install
