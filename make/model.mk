# `make model`: the bundled model, from the data sets' folders. See docs/model.md.
#
# Name any of UTKFACE, AAF, FAIRFACE, WIKI and WIKI_THUMBNAILS; a set left out is not used.
# TEACHER= (empty) trains without distillation, which a CPU can manage.

MODEL_OUT := $(OUT)/model
TEACHER ?= $(MODEL_OUT)/teacher.safetensors
MODEL_OPTIONS ?=

model_sets := $(if $(UTKFACE),utkface) $(if $(AAF),all-age-faces) $(if $(FAIRFACE),fairface) \
  $(if $(WIKI),wiki) $(if $(WIKI_THUMBNAILS),wiki-thumbnails)
model_crops = | $(AGEEST) detect-align --detector mtcnn --size 256 --min-face $(or $(1),20%) -o $@
model_train = $(AGEEST) train $< --cache $(MODEL_OUT)/cache --resume -o $@

.PHONY: model detector ablations

model: $(MODEL_OUT)/model.safetensors
	@echo "To bundle it: cp $< ageest_cli/bundled/model.safetensors"

$(MODEL_OUT)/ablations:
	mkdir -p $@

$(MODEL_OUT)/utkface.parquet: | $(INSTALLED) $(MODEL_OUT)/ablations
	$(AGEEST) ingest "$(UTKFACE)" $(model_crops)

$(MODEL_OUT)/all-age-faces.parquet: | $(INSTALLED) $(MODEL_OUT)/ablations
	$(AGEEST) ingest "$(AAF)" $(model_crops)

$(MODEL_OUT)/fairface.parquet: | $(INSTALLED) $(MODEL_OUT)/ablations
	$(AGEEST) ingest "$(FAIRFACE)" $(model_crops)

$(MODEL_OUT)/wiki.parquet: | $(INSTALLED) $(MODEL_OUT)/ablations
	$(AGEEST) clean-imdbwiki "$(WIKI)" $(model_crops)

$(MODEL_OUT)/wiki-thumbnails.parquet: | $(INSTALLED) $(MODEL_OUT)/ablations
	$(AGEEST) clean-imdbwiki --min-score 1 "$(WIKI_THUMBNAILS)" $(call model_crops,30%)

$(MODEL_OUT)/faces.parquet: $(model_sets:%=$(MODEL_OUT)/%.parquet)
	$(if $^,,$(error Name the data, as in: make model UTKFACE=DIR AAF=DIR FAIRFACE=DIR WIKI=DIR. \
	  docs/data.md says where to obtain each set))
	$(BIN)/python model/assemble.py $@ $^

$(MODEL_OUT)/teacher.safetensors: $(MODEL_OUT)/faces.parquet
	$(model_train) --recipe teacher

$(MODEL_OUT)/model.safetensors: $(MODEL_OUT)/faces.parquet $(TEACHER)
	$(model_train) --recipe bundled $(if $(TEACHER),--teacher $(TEACHER)) $(MODEL_OPTIONS)

# `make detector`: it also needs WIDER, and THINGS, a folder of photos without people.

DETECTOR_OUT := $(MODEL_OUT)/detector
scenes_wider = "$(or $(WIDER),$(error Pass WIDER=DIR, the folder of WIDER FACE))"
scenes_things = "$(or $(THINGS),$(error Pass THINGS=DIR, a folder of photos without people))"
scenes_portraits = $(MODEL_OUT)/faces.parquet
scenes_sheets = $(scenes_portraits)

detector: $(DETECTOR_OUT)/marker.onnx
	$(BIN)/python -m model.detector.validate $(scenes_wider) $(scenes_things) $(scenes_portraits) $(<D)
	@echo "To bundle it: cp $(<D)/*.onnx ageest_cli/bundled/"

$(DETECTOR_OUT)/marker.onnx: $(patsubst %,$(MODEL_OUT)/scenes-%.parquet,wider things portraits sheets print)
	$(BIN)/python -m model.detector.train $(@D) $^ $(DETECTOR_OPTIONS)

$(MODEL_OUT)/scenes-portraits.parquet $(MODEL_OUT)/scenes-sheets.parquet: $(scenes_portraits)
$(MODEL_OUT)/scenes-%.parquet: | $(INSTALLED) $(MODEL_OUT)/ablations
	$(BIN)/python -m model.detector.scenes $* $@ $(scenes_$*)

# Short runs that differ from `plain`, the recipe without its teacher, in one ingredient each.
ablation_plain :=
ablation_with-teacher := --teacher $(TEACHER)
ablation_no-prior := --set imbalance=none
ablation_crop-and-flip := --set augmentation=paper
ablation_no-widening := --set label_widening=0
ablation_no-wiki := --set 'source_weights={all-age-faces=1.5,utkface=1.2,fairface=0.7,wiki=0,wiki-thumbnails=0}'
ablation_no-restricted := --set 'source_weights={all-age-faces=1.5,utkface=0,fairface=0.7,wiki=0,wiki-thumbnails=0}'
ablation_names := plain with-teacher no-prior crop-and-flip no-widening no-wiki no-restricted

$(MODEL_OUT)/ablations/with-teacher.safetensors: $(TEACHER)
$(MODEL_OUT)/ablations/%.safetensors: $(MODEL_OUT)/faces.parquet
	$(model_train) --recipe bundled --max-steps 1500 --batch-size 512 --learning-rate 7e-4 \
	  --set 'age_odds=[]' $(ablation_$*)

ablations: $(ablation_names:%=$(MODEL_OUT)/ablations/%.safetensors)
	$(BIN)/python model/validate.py $(MODEL_OUT)/faces.parquet $^
