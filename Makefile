.PHONY: all
all:
	cmake -S . -B build -G Ninja
	ninja -C build gpufleet
