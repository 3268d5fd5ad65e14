# The Python package, the function to copy, and the FastAPI example.

PYTHON ?= python3
PYTHON_VENV := $(CURDIR)/clients/python/.venv
PYTHON_OLDEST := $(TARGET_DIR)/python-oldest
PYTHON_FOLDERS := clients/python examples/python examples/fastapi
PYTHON_PIP := -m pip install --quiet --disable-pip-version-check
# The tests mostly wait, so there are more workers than cores.
PYTEST := -m pytest --quiet --numprocesses 4 --dist worksteal

.PHONY: test-python test-python-all lint-python bench-python

test-python test-python-all bench-python: export GUARD_MODULE ?= $(MODULE)
# Every worker would compile Django and redis-py anew.
test-python test-python-all lint-python: export PYTHONDONTWRITEBYTECODE :=

$(PYTHON_VENV)/installed: clients/python/requirements-dev.txt examples/python/requirements.txt \
		examples/fastapi/requirements.txt
	@scripts/need.sh python3
	$(PYTHON) -m venv --clear $(PYTHON_VENV)
	$(PYTHON_VENV)/bin/python $(PYTHON_PIP) --no-compile --requirement $<
	touch $@

test-python: export GUARD_CLI ?= $(CLI)
test-python: build cli $(PYTHON_VENV)/installed ## Test the Python package and its examples
	@scripts/need.sh git openssl postgres
	cd clients/python && $(PYTHON_VENV)/bin/python $(PYTEST) -c pyproject.toml \
		tests ../../examples/python --ignore tests/test_tutorial.py
	@# By themselves, since they count queries under the default time-outs.
	cd clients/python && $(PYTHON_VENV)/bin/python -m pytest --quiet -c pyproject.toml \
		tests/test_tutorial.py ../../examples/fastapi

test-python-all: build $(PYTHON_VENV)/installed ## The same on every topology, and on the oldest redis-py
	@scripts/need.sh git openssl
	cd clients/python && $(PYTHON_VENV)/bin/python $(PYTEST) --all
	$(PYTHON) -m venv --clear $(PYTHON_OLDEST)
	$(PYTHON_OLDEST)/bin/python $(PYTHON_PIP) redis==5.0.1 'django==4.2.*' 'djangorestframework<3.17' \
		pydantic==2.11.0 'sqlalchemy[asyncio]==2.0.*' aiosqlite hatchling pytest pytest-xdist
	cd clients/python && $(PYTHON_OLDEST)/bin/python $(PYTEST)

lint-python: $(PYTHON_VENV)/installed ## Lint and type-check the Python package and its examples
	@set -e; for folder in $(PYTHON_FOLDERS); do \
		(cd $$folder; export PATH=$(PYTHON_VENV)/bin:$$PATH; ruff check; ruff format --check; mypy); \
	done

bench-python: build $(PYTHON_VENV)/installed ## Compare the Python package's hits with redis-py's GET
	cd clients/python && PYTHONPATH=src:tests $(PYTHON_VENV)/bin/python benchmark.py
