# make              build build/nvim-agent (SANITIZE=1: with ASan and UBSan, in build/sanitize; V=1: show commands)
# make install      put the binary and the plugin under PREFIX (/usr/local; DESTDIR=: stage them); also uninstall
# make dist         pack the last commit as build/agent.nvim-VERSION.tar.gz
# make run          set up, build and open :Agent (DIR=: in that project; PROMPT=: run that without an editor)
# make test         every test, with no key and no model (SPECS=: only those spec files)
# make test-live    real turns against llama.cpp and a small open model (LOCAL_MODEL=: another one)
# make test-interop the MCP conformance suite and real MCP servers, on Node.js
# make fuzz         fuzz each parser for ten minutes (SECONDS=; RUNS=: that many seeded runs instead; TARGETS=)
# make soak         5,000 turns in 20 sessions of one backend, which must not leak (Linux)
# make eval         score models on small coding tasks (MODELS=, SEEDS=; see tests/eval/run.lua)
# make bench        time it beside bare Neovim (PEERS=: and other agents; ARGS=; see doc/performance.md)
# make lint         or one part: lint-c, lint-lua, lint-py, lint-sh (FILES=: only those files)
# make format       rewrite C, Lua and Python in the project's style (FILES=: only those files)

-include config.mak

# PROMPT and DIR are text: make must not expand them, nor take them from the environment (zsh has a PROMPT).
unexport PROMPT DIR
argument = $(if $(filter command,$(origin $1)),$(value $1))

PACKAGES := libuv libcurl libcjson md4c yaml-0.1 libcrypto libutf8proc zlib
BUILD := build
CFLAGS ?= -O2 -g
PREFIX ?= /usr/local
VERSION = $(shell sed -n 's/^.define AGENT_VERSION "\(.*\)"/\1/p' backend/base/version.h)

ifdef SANITIZE
BUILD := build/sanitize
CFLAGS := -O1 -g -Werror -fsanitize=address,undefined -fno-sanitize-recover=all -fno-omit-frame-pointer
endif

# libxml2 is loaded when it is first needed, so only its headers are used here.
PROJECT_CFLAGS := -std=c11 -D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter -Ibackend \
  $(shell pkg-config --cflags $(PACKAGES) libxml-2.0 2>/dev/null)
LDLIBS += $(shell pkg-config --libs $(PACKAGES) 2>/dev/null) -lm $(if $(filter Darwin,$(shell uname)),-liconv,-ldl)
# musl leaves makecontext() to this library.
LDLIBS += $(if $(findstring musl,$(shell $(CC) -dumpmachine 2>/dev/null)),-lucontext)

SOURCES := $(wildcard backend/*/*.c backend/*/*/*.c)
DATA := $(sort $(shell find backend/data -type f))
OBJECTS := $(SOURCES:%.c=$(BUILD)/%.o) $(BUILD)/data.o
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))

FILES = $(shell find $(wildcard backend lua plugin ftdetect ftplugin tests) -name '*.[ch]' -o -name '*.lua' -o -name '*.py')
C_FILES = $(filter %.c %.h,$(FILES))
LUA_FILES = $(filter %.lua,$(FILES))
PYTHON_FILES = $(filter %.py,$(FILES))
OTHER_SYSTEMS := aarch64-macos x86_64-linux-musl
NVIM_BIN ?= $$(scripts/tool nvim)
TEST_ENV = export AGENT_BIN="$$PWD/build/sanitize/nvim-agent" NVIM_BIN="$(NVIM_BIN)"

# Steps after scripts/setup run in a second make, which sees the new packages and uses every core.
SUBMAKE = $(MAKE) --no-print-directory $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell getconf _NPROCESSORS_ONLN))

.PHONY: install uninstall dist bench lint-py $(OTHER_SYSTEMS)
.PHONY: all soak clean packages run test test-live eval test-interop test-build unit-tests lint lint-packages lint-c tidy lint-lua lint-sh format
.SECONDARY:
.DELETE_ON_ERROR:
$(V).SILENT:

all: $(BUILD)/nvim-agent $(if $(wildcard doc/*.txt),doc/tags)

packages:
	scripts/setup --check build

$(BUILD)/nvim-agent: $(BUILD)/backend/cli/main.o $(BUILD)/libagent.a
	echo "  LINK  $@"
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS)

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(BUILD)/libagent.a
	$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $^ $(LDLIBS) $(shell pkg-config --libs cmocka)

$(BUILD)/libagent.a: $(filter-out %/cli/main.o,$(OBJECTS))
	$(RM) $@
	$(AR) rcs $@ $^

$(BUILD)/%.o: %.c | packages
	echo "  CC    $<"
	mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/data.o: $(DATA) scripts/embed | packages
	mkdir -p $(@D)
	scripts/embed backend/data $(DATA) | $(CC) $(PROJECT_CFLAGS) $(CFLAGS) -x c -c -o $@ -

doc/tags: $(wildcard doc/*.txt)
	if command -v nvim >/dev/null; then nvim --clean --headless -c 'helptags doc' -c quit; fi

clean:
	$(RM) -r build doc/tags

install: all
install uninstall: export INSTALL_DESTDIR := $(DESTDIR)
install uninstall: export INSTALL_PREFIX := $(PREFIX)
install uninstall:
	scripts/install $@ "$$INSTALL_DESTDIR" "$$INSTALL_PREFIX" $(BUILD)/nvim-agent

dist:
	mkdir -p build
	git archive --prefix=agent.nvim-$(VERSION)/ -o build/agent.nvim-$(VERSION).tar.gz HEAD
	echo build/agent.nvim-$(VERSION).tar.gz

run: export RUN_DIR := $(call argument,DIR)
run: export RUN_PROMPT := $(call argument,PROMPT)
run:
	scripts/setup build run
	+$(SUBMAKE) SANITIZE= all >&2
	scripts/run "$$RUN_DIR" "$$RUN_PROMPT"

test: test-build
	command -v lua-language-server >/dev/null || scripts/tool lua-language-server >/dev/null
	$(if $(SPECS),,+$(SUBMAKE) SANITIZE=1 --keep-going unit-tests)
	$(TEST_ENV); "$$NVIM_BIN" --clean -l tests/run.lua $(SPECS)

test-live: test-build
	$(TEST_ENV) TEST_TIMEOUT=300; scripts/with-model "$${LOCAL_MODEL:-Qwen3-0.6B SmolLM2-360M}" \
	  "$$NVIM_BIN" --clean -l tests/run.lua $(or $(SPECS),tests/live)

test-interop: test-build
	$(TEST_ENV) TEST_TIMEOUT=90; scripts/with-interop "$$NVIM_BIN" --clean -l tests/run.lua $(or $(SPECS),tests/interop)

eval:
	scripts/setup build run
	+$(SUBMAKE) SANITIZE= all >&2
	$(if $(MODELS),,scripts/with-model "$${LOCAL_MODEL:-Qwen3.5-4B Qwen3-0.6B SmolLM2-360M}") \
	  "$(NVIM_BIN)" --clean -l tests/eval/run.lua

soak:
	scripts/setup build run test
	+$(SUBMAKE) SANITIZE= build/nvim-agent
	TEST_TIMEOUT=600 "$(NVIM_BIN)" --clean -l tests/run.lua tests/soak.lua; status=$$?; cat build/soak.txt; exit $$status

bench:
	scripts/setup build run test
	+$(SUBMAKE) SANITIZE= all >&2
	NVIM_BIN="$(NVIM_BIN)" python3 -B tests/bench/run.py $(ARGS)

test-build:
	scripts/setup build run test
	+$(SUBMAKE) SANITIZE=1 build/sanitize/nvim-agent

unit-tests: $(UNIT_TESTS:=.run)

%.run: %
	if $< >$<.log 2>&1; then echo "  PASS  $<"; else cat $<.log; echo "  FAIL  $<"; exit 1; fi

lint: lint-sh lint-py lint-lua lint-c

lint-packages:
	scripts/setup build lint

lint-c: lint-packages
	$(if $(C_FILES),clang-format --dry-run --Werror $(C_FILES))
	scripts/check-layers
	+$(SUBMAKE) --keep-going tidy $(OTHER_SYSTEMS)

$(OTHER_SYSTEMS):
	scripts/check-systems $@ $(filter backend/%.c,$(FILES))

tidy: $(patsubst %.c,build/lint/%.o,$(filter backend/%.c,$(FILES)))

# The object is only a stamp. It is compiled because some warnings need the optimizer.
build/lint/%.o: %.c .clang-tidy
	echo "  TIDY  $<"
	mkdir -p $(@D)
	$(CC) $(PROJECT_CFLAGS) -O2 -Werror -MMD -MP -c -o $@ $<
	clang-tidy --quiet $< -- $(PROJECT_CFLAGS) >$@.log 2>&1 || { cat $@.log; exit 1; }

lint-lua: lint-packages
	$(if $(LUA_FILES),"$$(scripts/tool stylua)" --check $(LUA_FILES) && luacheck --quiet $(LUA_FILES))
	scripts/check-lua-layers
	scripts/check-types

lint-py:
	$(if $(PYTHON_FILES),"$$(scripts/tool ruff)" format --quiet --diff $(PYTHON_FILES))
	$(if $(PYTHON_FILES),"$$(scripts/tool ruff)" check --quiet $(PYTHON_FILES))

lint-sh: lint-packages
	shellcheck --external-sources --source-path=scripts .ci/run $$(grep -rlE '^#(!/bin/sh| shellcheck)' scripts)

format: lint-packages
	$(if $(C_FILES),clang-format -i $(C_FILES))
	$(if $(LUA_FILES),"$$(scripts/tool stylua)" $(LUA_FILES))
	$(if $(PYTHON_FILES),"$$(scripts/tool ruff)" format --quiet $(PYTHON_FILES))

-include tests/fuzz/fuzz.mk

-include $(OBJECTS:.o=.d) $(UNIT_TESTS:=.d) $(SOURCES:%.c=build/lint/%.d)
