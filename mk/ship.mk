# Installing, and the files of a release. See docs/install.md.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
COMPLETIONDIR ?= $(PREFIX)/share/bash-completion/completions
INSTALL ?= install

.PHONY: install uninstall dist test-image

install: build/capstan
	$(INSTALL) -d "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(COMPLETIONDIR)"
	$(INSTALL) -m 755 build/capstan "$(DESTDIR)$(BINDIR)/capstan"
	ln -sf capstan "$(DESTDIR)$(BINDIR)/kubectl-capstan"
	$(INSTALL) -m 644 completion/capstan.bash "$(DESTDIR)$(COMPLETIONDIR)/capstan"

uninstall:
	rm -f "$(DESTDIR)$(BINDIR)/capstan" "$(DESTDIR)$(BINDIR)/kubectl-capstan" "$(DESTDIR)$(COMPLETIONDIR)/capstan"

dist:
	@scripts/dist.sh $(VERSION)

test-image: setup
	@test/e2e/image/run.sh
