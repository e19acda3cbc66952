# `make` builds build/capstan. The other targets live in mk/.

VERSION := 0.2.0

CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config
PROTOC_C ?= protoc-c
LIBRARIES := glib-2.0 jansson yaml-0.1 libcurl libprotobuf-c libnghttp2 libevent_core libevent_pthreads openssl

SOURCES := $(wildcard src/*/*.c src/*/*/*.c)
PROTOS := $(wildcard src/proto/*.proto)
GENERATED := $(PROTOS:src/proto/%.proto=build/gen/%.pb-c.c)

LIBRARY_CFLAGS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(LIBRARIES)))
LIBRARY_LIBS = $(shell $(PKG_CONFIG) --libs $(LIBRARIES)) -lm
BASE_CFLAGS = -std=c17 -D_GNU_SOURCE -DCAPSTAN_VERSION='"$(VERSION)"' -pthread -Iinclude -isystem build/gen $(LIBRARY_CFLAGS)
WARNINGS := -Wall -Wextra -Wconversion -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla
HARDENING := -fPIE -fstack-protector-strong -fstack-clash-protection -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2
LINK_HARDENING := -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed

SANITIZED := build/asan/capstan
THREAD_SANITIZED := build/tsan/capstan
ASAN := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
TSAN := -O1 -g -fsanitize=thread

.PHONY: all clean
.DELETE_ON_ERROR:
.SECONDARY:
all: build/capstan

build/gen/%.pb-c.c build/gen/%.pb-c.h: src/proto/%.proto
	@mkdir -p $(@D)
	@echo "  PROTOC $<"
	@$(PROTOC_C) --proto_path=src/proto --c_out=$(@D) $<

# $(call flavour,DIRECTORY,COMPILER,FLAGS,LINK_FLAGS) builds DIRECTORY/capstan, and DIRECTORY/libcapstan.a for tests.
define flavour
$(1)/obj/%.o: %.c Makefile | $$(GENERATED)
	@mkdir -p $$(@D)
	@echo "  CC $$@"
	@$(2) $$(BASE_CFLAGS) $$(if $$(filter src/%,$$<),$$(WARNINGS)) $(3) -MMD -MP -c $$< -o $$@

$(1)/libcapstan.a: $$(patsubst %.c,$(1)/obj/%.o,$$(filter-out src/cli/main.c,$$(SOURCES)) $$(GENERATED))
	@rm -f $$@
	@$$(AR) rcs $$@ $$^

$(1)/capstan: $(1)/obj/src/cli/main.o $(1)/libcapstan.a
	@echo "  LD $$@"
	@$(2) -pthread $(3) $(4) $$^ $$(LIBRARY_LIBS) -o $$@

-include $$(wildcard $(1)/obj/*/*/*.d $(1)/obj/*/*/*/*.d)
endef

$(eval $(call flavour,build,$$(CC),$$(HARDENING) $$(CPPFLAGS) $$(CFLAGS),$$(LINK_HARDENING) $$(LDFLAGS)))
$(eval $(call flavour,build/asan,$$(CC),$$(ASAN)))
$(eval $(call flavour,build/tsan,$$(CC),$$(TSAN)))

clean:
	rm -rf build dist

include $(wildcard mk/*.mk)
