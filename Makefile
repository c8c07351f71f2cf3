PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := .venv/peers
QUICK := $(addprefix tests/,anomaly/test_detector.py anomaly/test_records.py anomaly/test_series.py \
	files kafka/state/test_shard.py library/test_laws.py mle naive_bayes pipeline/config \
	pipeline/events pipeline/keys pipeline/test_state_file.py)
SEEDED := -m "not broker"
SEEDS := 1 2 3 4 5 6 7 8 9 10

.PHONY: install peers demo compiled quick test seeds kills upgrade installs image lint broker soak

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --upgrade "pip>=25.1"
	$(BIN)/python -m pip install --quiet --editable ".[all]" --group dev
	touch $@

# Quix Streams pins an old confluent-kafka, which would hide what a fresh install gets.
peers: $(PEERS)/.installed

$(PEERS)/.installed: $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(PEERS)
	$(BIN)/uv pip install --quiet --python $(PEERS)/bin/python --editable . --group peers
	touch $@

demo: $(INSTALLED)
	$(BIN)/streamgen demo

# Once, before the tests: otherwise each of their processes would compile the kernels and the source.
compiled: $(INSTALLED)
	$(BIN)/python -m compileall -q streamgen
	$(BIN)/python -c "from streamgen import anomaly; anomaly.Detector().learn_one({'v': 1.0})"

# For everyday use: the models' laws, the detector, files, keys and crashes in simulation.
quick: compiled
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not broker" $(QUICK)

# Kafka's tests spend much of their time waiting, so three processes keep two cores busy.
test: compiled peers
	PATH="$$PATH:$(CURDIR)/.cache/kubernetes/bin" $(BIN)/pytest --numprocesses 3 --dist worksteal

# The tests that need no broker, on ten other seeds. SEEDS and SEEDED choose others.
seeds: compiled
	for seed in $(SEEDS); do \
		STREAMGEN_SEED=$$seed $(BIN)/pytest -q --numprocesses 2 --dist worksteal $(SEEDED) || exit; \
	done

# Thirty random kills of `streamgen watch`, against an undisturbed run.
kills: compiled
	STREAMGEN_KILLS=30 $(BIN)/pytest -q tests/watch/test_files.py -k random_kills

# From the last release's workers to these and back, on a real broker. It needs the project's git history.
upgrade: compiled
	$(BIN)/pytest -q tests/broker/upgrade.py

# A wheel and a git URL, each on the lowest and the newest dependencies.
installs: $(INSTALLED)
	$(BIN)/pytest -q tests/installs.py

# Builds the image with no registry, and runs the main job in it. It needs root, buildah and debootstrap.
image:
	docker/test-image

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

broker: $(INSTALLED)
	$(BIN)/python -m tests.broker

soak: $(INSTALLED)
	$(BIN)/python -m tests.broker.soak $(KILLS)
