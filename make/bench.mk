# Scaling and training speed. See docs/speed.md; each script's --help lists what OPTIONS may hold.

.PHONY: bench bench-training

# PHOTOS is a folder of portraits to make the inputs from, and ROWS the names of the rows to run.
bench: | $(INSTALLED)
	@$(BIN)/python -m benchmarks.scaling $(if $(PHOTOS),--photos "$(PHOTOS)") $(OPTIONS) $(ROWS)

bench-training: | $(INSTALLED)
	@$(if $(FACES),,$(error Name a manifest with crops, as in FACES=utkface.parquet; see docs/data.md))
	@$(BIN)/python -m benchmarks.training_speed "$(FACES)" $(OPTIONS)
