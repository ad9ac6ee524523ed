# The tables of the two papers. docs/papers.md explains the variables.

PROFILE ?= default
# Added to every `train` and `eval`, after the budgets, which they therefore override.
OPTIONS ?=
# A pattern for each row to run, such as mobilenet_v2-%. The timings count as the row table5.
ROWS ?=

# A budget is the keys that replace those of the published recipe.
ifeq ($(PROFILE),default)
  SHORT := schedule=cosine stop_after=100 keep=last
  TABLE1_BUDGET ?= input_size=64 max_steps=600 $(SHORT) validation=0.05
  TABLE2_BUDGET ?= input_size=128 freeze=trunk views=8 epochs=12 learning_rate=3e-3 $(SHORT)
  FIGURE4_BUDGET ?= input_size=128 freeze=trunk views=8 schedule=step stop_after=100
  MULTIBRANCH_BUDGET ?= input_size=67 max_steps=600 learning_rate=1e-2 $(SHORT) validation=0.05
  PRETRAINING_BUDGET ?= max_steps=200 $(SHORT)
  PRETRAINING_VALIDATION ?= 0.02
  RESNET ?= resnet50
  TABLE1_ROWS := mobilenet_v2-%
else ifeq ($(PROFILE),paper)
  PRETRAINING_VALIDATION ?= 0.2
  RESNET ?= resnet50_v2
  TABLE1_ROWS := %
else
  $(error PROFILE is default or paper, not $(PROFILE))
endif

# Data: each variable names a data set's folder, or a manifest.

HOME_OF_FGNET := https://yanweifu.github.io/FG_NET_data/
HOME_OF_ADIENCE := https://talhassner.github.io/home/projects/Adience/Adience-data.html
HOME_OF_IMDBWIKI := https://data.vision.ee.ethz.ch/cvl/rrothe/imdb-wiki/
HOME_OF_UTKFACE := https://susanqq.github.io/UTKFace/
HOME_OF_AGEDB := https://ibug.doc.ic.ac.uk/resources/agedb/
HOME_OF_APPAREAL := https://chalearnlap.cvc.uab.cat/dataset/26/description/
HOME_OF_ALLAGEFACES := https://github.com/JingchunCheng/All-Age-Faces-Dataset
HOME_OF_FAIRFACE := https://github.com/joojs/fairface

ALLAGEFACES ?= $(AAF)
CHILDREN_SETS := UTKFACE AGEDB APPAREAL
ALL_PRETRAINING_SETS := IMDBWIKI $(CHILDREN_SETS) ALLAGEFACES FAIRFACE
ifeq ($(PROFILE),paper)
  PRETRAINING_SETS := IMDBWIKI $(CHILDREN_SETS)
  PRETRAINING_DATA := IMDBWIKI and the children of $(CHILDREN_SETS)
  PRETRAINING_PARTS := $(OUT)/data/IMDBWIKI/faces.parquet $(CHILDREN_SETS:%=$(OUT)/data/%/children.parquet)
else
  PRETRAINING_SETS := $(strip $(foreach set,$(ALL_PRETRAINING_SETS),$(if $($(set)),$(set))))
  PRETRAINING_DATA := $(PRETRAINING_SETS) in place of the paper's sets
  PRETRAINING_PARTS := $(PRETRAINING_SETS:%=$(OUT)/data/%/faces.parquet)
endif

quoted = '$(subst ','\'',$(1))'
sources = $(patsubst %,$(OUT)/data/%/settings.txt,$(1))

# Write the shell words $(1) to settings.txt, a line each. Finished work is reused by its name
# alone, so a folder that holds some must not be given other settings.
define settle
@mkdir -p $(@D); wanted=$$(printf '%s\n' $(1)); \
if [ -e $@ ] && [ "$$wanted" != "$$(cat $@)" ] && [ -n "$$(ls $(@D) | grep -vx $(@F))" ]; then \
  echo "$(@D) holds work with other settings (see $@); repeat those, give another OUT=, or delete the folder." >&2; \
  exit 1; \
fi; \
echo "$$wanted" > $@
endef

.PHONY: papers-always
.PRECIOUS: $(addprefix $(OUT)/,data/%/settings.txt data/%/faces.parquet data/%/children.parquet)

$(OUT)/data/%/settings.txt: papers-always
	@[ -e $(source) ] || { \
	  echo $* $(if $($*),is not at $(source),is not given)"; get it from $(HOME_OF_$*) and pass $*=FOLDER, or a manifest." >&2; \
	  exit 1; }
	$(call settle,"$$(if [ -d $(source) ]; then cd $(source) && pwd -P; else cksum < $(source); fi)")

source = $(call quoted,$($*))
paper_crops = $(AGEEST) detect-align --detector mtcnn --resume
is_manifest = $(filter %.parquet,$($(1)))
# Commands that write the manifest of the set $(1) to standard output.
labels = $(AGEEST) $(if $(is_manifest),merge,$(if $(filter IMDBWIKI,$(1)),clean-imdbwiki,ingest)) $(call quoted,$($(1)))

# A manifest is taken as it is: if it has no crops, `train` and `eval` make them.
$(OUT)/data/%/faces.parquet: | $(OUT)/data/%/settings.txt $(INSTALLED)
	$(call labels,$*) $(if $(call is_manifest,$*),,| $(paper_crops)) -o $@

$(OUT)/data/%/children.parquet: | $(OUT)/data/%/settings.txt $(INSTALLED)
	$(call labels,$*) | $(AGEEST) merge --max-age 13 | $(paper_crops) -o $@

# A whole photo fills 5/8 of its crop, so 410 keeps the paper's 256 px.
$(OUT)/data/ADIENCE/photos.parquet: | $(call sources,ADIENCE) $(INSTALLED)
	$(call labels,ADIENCE) | $(AGEEST) detect-align --no-detect --size 410 --resume -o $@

PRETRAINING_FACES := $(OUT)/pretraining/data/faces.parquet

$(OUT)/pretraining/data/settings.txt: papers-always
	$(call settle,$(call quoted,$(PRETRAINING_DATA)) $(PRETRAINING_VALIDATION))

$(PRETRAINING_FACES): $(PRETRAINING_PARTS) | $(OUT)/pretraining/data/settings.txt
	$(AGEEST) make-folds $^ --protocol holdout --test 0 --validation $(PRETRAINING_VALIDATION) -o $@

# Rows.

# The options that can change a result.
DECIDING_OPTIONS := $(shell sed -E 's/--(cache|device|threads)[ =]+[^ ]+//g' <<< $(call quoted,$(OPTIONS)))
changes = $(or $(strip $(1) $(DECIDING_OPTIONS)),nothing)
training_options = $(addprefix --set ,$(1)) --cache $(OUT)/cache --resume $(OPTIONS)
stand_in = $(if $(filter resnet50_v2-%,$(filter-out %-random,$*)),--backbone $(RESNET))
STAND_IN_NOTE := $(if $(filter-out resnet50_v2,$(RESNET)),'$(RESNET) stands in for ResNet50V2 where that starts from ImageNet.')
# Pretraining takes the input size of the table that it is for.
pretraining_budget = $(filter input_size=%,$($(1))) $(PRETRAINING_BUDGET)
pretraining_note = $(call quoted,$(if $(PRETRAINING_SETS),Each row is pretrained with its own head on \
  $(PRETRAINING_DATA). Changed from its recipe there: $(call changes,$(pretraining_budget)).,No pretraining on faces.))
row_note = $(call quoted,Changed from the published recipe: $(call changes,$($(1))).)

# The rules for the rows of the first paper's table $(1): on the set $(2), by the protocol $(3),
# with the budget in the variable $(4).
define first_paper_rows
.PRECIOUS: $(OUT)/$(1)/%.parquet $(OUT)/pretraining/$(1)/%.safetensors

$(OUT)/pretraining/$(1)/settings.txt: papers-always
	$$(call settle,$$(call pretraining_note,$(4)) $$(STAND_IN_NOTE))

$(OUT)/pretraining/$(1)/%.safetensors: $(PRETRAINING_FACES) | $(OUT)/pretraining/$(1)/settings.txt
	$$(AGEEST) train $$< --recipe $(1)-$$* $$(stand_in) -o $$@ $$(call training_options,$$(call pretraining_budget,$(4)))

$(OUT)/$(1)/settings.txt: papers-always
	$$(call settle,$$(call row_note,$(4)) $$(call pretraining_note,$(4)) $(if $(filter table1 table2,$(1)),$$(STAND_IN_NOTE)))

$(OUT)/$(1)/%.parquet: $(OUT)/data/$(2)/faces.parquet $(if $(PRETRAINING_SETS),$(OUT)/pretraining/$(1)/%.safetensors) | $(OUT)/$(1)/settings.txt
	$$(AGEEST) eval $$< --protocol $(3) --recipe $(1)-$$* $$(stand_in) $$(addprefix --init ,$$(word 2,$$^)) \
	  --predictions $$@ -o $$(@:.parquet=.txt) $$(call training_options,$$($(4)))
endef

$(eval $(call first_paper_rows,table1,ADIENCE,official,TABLE1_BUDGET))
$(eval $(call first_paper_rows,table2,FGNET,lopo,TABLE2_BUDGET))
$(eval $(call first_paper_rows,table3,FGNET,lopo,TABLE2_BUDGET))
$(eval $(call first_paper_rows,figure4,FGNET,holdout,FIGURE4_BUDGET))

# Table 3 scores two of Table 2's runs again, by group.
$(patsubst %,$(OUT)/table3/mobilenet_v2-%.parquet,regression hybrid): \
    $(OUT)/table3/%: $(OUT)/table2/% | $(OUT)/table3/settings.txt
	cp $< $@

.PRECIOUS: $(OUT)/multibranch/%.parquet

$(OUT)/multibranch/settings.txt: papers-always
	$(call settle,$(call row_note,MULTIBRANCH_BUDGET) \
	  $(if $(call is_manifest,ADIENCE),'Where the given manifest has crops those stand in for the whole photos.'))

$(OUT)/multibranch/%.parquet: $(OUT)/data/ADIENCE/photos.parquet | $(OUT)/multibranch/settings.txt
	$(AGEEST) eval $< --protocol official --recipe $* \
	  --predictions $@ -o $(@:.parquet=.txt) $(call training_options,$(MULTIBRANCH_BUDGET))

$(OUT)/multibranch/table5.json: | $(OUT)/multibranch/settings.txt $(INSTALLED)
	$(AGEEST) bench --json --threads 1 -o $@ \
	  $(addprefix --backbone ,levi_hassner multibranch mobilenet_v2 googlenet resnet50_v2 vgg16)

# Tables.

# What the table $(1) on the set $(2) needs: first the quick checks, then those of the rows $(3)
# that fit ROWS, or else the pattern $(4).
needs = $(call sources,$(2)) $(OUT)/$(1)/settings.txt \
  $(patsubst %,$(OUT)/$(1)/%.parquet,$(filter $(or $(ROWS),$(4),%),$(3)))
pairs = $(foreach first,$(1),$(addprefix $(first)-,$(2)))

.PHONY: $(addprefix reproduce-,table1 table2 table3 figure4 multibranch)

reproduce-table1: $(call needs,table1,ADIENCE $(PRETRAINING_SETS), \
  $(call pairs,mobilenet_v2 googlenet resnet50_v2 vgg16,random imagenet),$(TABLE1_ROWS))
reproduce-table2: $(call needs,table2,FGNET $(PRETRAINING_SETS), \
  $(call pairs,mobilenet_v2 resnet50_v2,regression soft hybrid))
reproduce-table3: $(call needs,table3,FGNET $(PRETRAINING_SETS), \
  $(call pairs,mobilenet_v2,groups regression hybrid))
reproduce-multibranch: $(call needs,multibranch,ADIENCE,levi_hassner multibranch) \
  $(if $(filter $(or $(ROWS),%),table5),$(OUT)/multibranch/table5.json)

$(addprefix reproduce-,table1 table2 table3 multibranch): reproduce-%: | $(INSTALLED)
	@$(if $(INSTALLED),$(BIN)/python,$(PYTHON)) -m benchmarks.paper_tables $* $(OUT)/$* | tee $(OUT)/$*.md

reproduce-figure4: $(call needs,figure4,FGNET $(PRETRAINING_SETS),chosen low)
	$(AGEEST) report $(filter %.parquet,$^) --plots $(OUT)/figure4 -o $(OUT)/figure4.md
	@cat $(OUT)/figure4/settings.txt; echo "Figure 4 is $(OUT)/figure4/loss-weights.svg."
