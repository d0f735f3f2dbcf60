# Every target installs what it needs first. docs/development.md describes them.
BUILD ?= build
JOBS ?= $(shell nproc)
# End-to-end tests mostly wait, so one more runs at a time than there are cores.
TEST_JOBS ?= $(shell echo $$(($(JOBS) + 1)))
PREFIX ?= /usr/local

export PATH := $(CURDIR)/.tools/bin:$(PATH)
export CMAKE_BUILD_PARALLEL_LEVEL := $(JOBS)

# The first of the simulation's seeds that differ from commit to commit. Empty outside a checkout.
COMMIT_SEED ?= $(shell hash=$$(git rev-parse --short=10 HEAD 2>/dev/null) && echo $$((0x$$hash + 1000)))

configure = cmake -G Ninja --log-level=WARNING -S . -B
ctest = ctest --output-on-failure --no-tests=error

.PHONY: all with-tests demo test simulate node-test bench lint format sanitize tsan fuzz install package manifest clean

all:
	@scripts/setup.sh build
	@test -e $(BUILD)/build.ninja || $(configure) $(BUILD) -DBUILD_TESTING=OFF
	cmake --build $(BUILD) --target gpufleet

with-tests:
	@scripts/setup.sh build test
	@$(configure) $(BUILD) -DBUILD_TESTING=ON

demo: with-tests
	cmake --build $(BUILD) --target gpufleet gpufleet-demo
	$(BUILD)/gpufleet-demo $(if $(filter-out 0,$(KEEP)),--keep) $(if $(NODES),--nodes $(NODES)) $(ARGS)

test: with-tests
	cmake --build $(BUILD)
	$(if $(COMMIT_SEED),@echo "This commit's simulation seeds begin at $(COMMIT_SEED); 'make simulate SEED=N' replays one")
	GPUFLEET_SIM_COMMIT_SEED=$(COMMIT_SEED) $(ctest) --test-dir $(BUILD) -j $(TEST_JOBS) $(if $(ONLY),-R '$(ONLY)')

simulate: with-tests
	cmake --build $(BUILD) --target simulate
	$(BUILD)/simulate $(if $(SEED),--replay $(SEED),--seeds $(or $(SEEDS),1000) --jobs $(JOBS)) $(ARGS)

node-test: with-tests
	@scripts/setup.sh node
	cmake --build $(BUILD) --target gpufleet node_tests
	$(if $(filter 0,$(shell id -u)),,sudo) env PATH="$$PATH" MANAGER_IMAGE_ARCHIVE="$(MANAGER_IMAGE_ARCHIVE)" \
		unshare --mount tests/node/prepare.sh $(BUILD)-node
	GPUFLEET_GUEST=$(BUILD)-node $(BUILD)/node_tests --gtest_fail_fast $(if $(ONLY),--gtest_filter='*$(ONLY)*')

bench: with-tests
	cmake --build $(BUILD) --target gpufleet bench/all
	for suite in $(or $(ONLY),micro controller fleet cost); do $(BUILD)/$${suite}_bench $(ARGS) || exit; done

lint:
	@scripts/setup.sh build test lint
	JOBS=$(JOBS) scripts/lint.sh $(ONLY)

format:
	@scripts/setup.sh lint
	scripts/lint.sh --format

sanitize:
	@scripts/setup.sh build test
	@$(configure) $(BUILD)-asan -DCMAKE_BUILD_TYPE=Sanitize -DGPUFLEET_SANITIZE=address,undefined
	cmake --build $(BUILD)-asan --target tests/unit/all tests/sim/all
	GPUFLEET_SIM_SEEDS=$${GPUFLEET_SIM_SEEDS:-40} UBSAN_OPTIONS=print_stacktrace=1 \
		$(ctest) --test-dir $(BUILD)-asan/tests -j $(JOBS) -L 'unit|sim'

# Suppressing the reports of an uninstrumented CAF would hide real races too, so it is built from source.
tsan:
	@scripts/setup.sh build test caf-source
	@$(configure) $(BUILD)-tsan -DCMAKE_BUILD_TYPE=Sanitize -DGPUFLEET_SANITIZE=thread \
		-DGPUFLEET_CAF_SOURCE=$(CURDIR)/.tools/caf
	cmake --build $(BUILD)-tsan --target tests/unit/all tests/e2e/all
	TSAN_OPTIONS=halt_on_error=1 $(ctest) --test-dir $(BUILD)-tsan -j $(JOBS) -R '$(or $(ONLY),^unit|^e2e.(Upgrade|Client))'

fuzz:
	@scripts/setup.sh build fuzz
	@cmake -G Ninja --log-level=WARNING -S tests/fuzz -B $(BUILD)-fuzz -DCMAKE_CXX_COMPILER=clang++ \
		-DFUZZ_SECONDS=$(or $(FUZZ_SECONDS),20)
	cmake --build $(BUILD)-fuzz --target fuzz$(if $(ONLY),_$(ONLY))

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

package: all
	@scripts/setup.sh package
	cmake --build $(BUILD) --target package

manifest:
	scripts/manifest.sh > deploy/gpufleet.yaml

clean:
	rm -rf $(BUILD) $(BUILD)-asan $(BUILD)-tsan $(BUILD)-fuzz build-lint
