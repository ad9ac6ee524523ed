# The device install and video. See docs/deployment.md and docs/video.md.

.PHONY: device-kit check-arm-wheels bench-video

# Everything to copy to a board: the wheel, its requirements and the bundled model's export.
device-kit: | $(INSTALLED)
	rm -f $(OUT)/device/ageest-*.whl
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir $(OUT)/device .
	cp requirements-device.txt $(OUT)/device/
	$(AGEEST) export -o $(OUT)/device/model

# Fails if any dependency lacks a wheel for 64-bit Arm with glibc 2.28 or later.
check-arm-wheels: | $(INSTALLED)
	for python in 3.11 3.12 3.13; do \
	  $(BIN)/pip download --quiet --only-binary=:all: --python-version $$python \
	    $(foreach glibc,2014 _2_24 _2_26 _2_27 _2_28,--platform manylinux$(glibc)_aarch64) \
	    --dest $(OUT)/arm-wheels --requirement requirements-device.txt av pillow-heif; \
	done

bench-video: | $(INSTALLED)
	@$(if $(FGNET),,$(error Name the FG-NET folder, as in FGNET=data/fgnet; see docs/data.md))
	$(BIN)/python -m benchmarks.video "$(FGNET)" $(if $(FRAMES),--frames $(FRAMES))
