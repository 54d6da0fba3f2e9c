# Everything that these targets install goes into .work/, Java and the engines included. See `browser` for the exception.
PYTHON ?= python3
ENGINE ?= spark
VENV := $(CURDIR)/.work/venv
export DEJAVU_TOOLS := $(CURDIR)/.work/tools
export PLAYWRIGHT_BROWSERS_PATH := $(DEJAVU_TOOLS)/browsers
export PATH := $(VENV)/bin:$(PATH)

.PHONY: demo test test-fast browser lint pins

demo: .work/installed
	rm -rf .work/demo
	"$(VENV)/bin/dejavu" demo --engine $(ENGINE) --folder .work/demo

test: .work/installed browser
	"$(VENV)/bin/pytest" $(ARGS)

test-fast: .work/installed
	"$(VENV)/bin/pytest" -m 'not (spark or hive or trino or scheduler or browser)' $(ARGS)

# Chromium: the one on the PATH; as root, Debian's package, which brings its libraries; else Playwright's own.
browser: .work/installed
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null || \
	if [ "$$(id -u)" = 0 ] && grep -qsx ID=debian /etc/os-release; then \
		apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core; \
	else "$(VENV)/bin/playwright" install chromium; fi

bench-%: .work/installed
	"$(VENV)/bin/python" -m benchmarks.$*

lint: .work/installed
	"$(VENV)/bin/ruff" check .
	"$(VENV)/bin/ruff" format --check .
	"$(VENV)/bin/mypy"
	"$(VENV)/bin/lint-imports" --cache-dir .work/import-linter

pins: .work/venv/bin/uv
	"$(VENV)/bin/uv" pip compile --quiet --universal --upgrade --python-version 3.15 --all-extras --group dev --no-header \
		--no-annotate --output-file constraints.txt pyproject.toml
	# FAB needs an older python-dateutil, so its tests install what it adds into a directory of their own.
	grep -v '^python-dateutil' constraints.txt > .work/fab-constraints.txt
	echo apache-airflow-providers-fab | "$(VENV)/bin/uv" pip compile --quiet --universal --python-version 3.15 --no-header \
		--no-annotate --constraint .work/fab-constraints.txt - | cut -d' ' -f1 | \
		grep -vxF "$$(cut -d' ' -f1 constraints.txt)" > tests/web/fab-requirements.txt

.work/installed: .work/venv/bin/uv pyproject.toml constraints.txt
	"$(VENV)/bin/uv" pip install --quiet --python "$(VENV)" --compile-bytecode --constraint constraints.txt \
		--editable '.[spark,hive,trino,presto,optuna,samples,postgres]' --group dev
	touch $@

.work/venv/bin/uv:
	$(PYTHON) -m venv "$(VENV)"
	"$(VENV)/bin/python" -m pip install --quiet --disable-pip-version-check uv
