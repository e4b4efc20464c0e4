FUZZTIME ?= 10m

.PHONY: fuzz

fuzz: ## Run each fuzz target for FUZZTIME, 10m unless set
	@grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z]*' decider gateway internal | while IFS=: read -r file declaration; do \
		echo "$${declaration#func }"; \
		go test "./$${file%/*}" -run '^$$' -fuzz "^$${declaration#func }$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x || exit; \
	done
