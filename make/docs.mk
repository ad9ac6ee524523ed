.PHONY: docs

# Run it after changing a command's options or help; a test fails until then.
docs: | $(INSTALLED)
	$(BIN)/python -m docs.commands
