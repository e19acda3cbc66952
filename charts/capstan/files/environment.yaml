# What `capstan serve` runs with, unless the value `env` gives the same name. Each saves memory, and can only be set
# before the program starts. They are not in the image, since a node's own programs would inherit them in a Job.

# glibc lets each thread keep 240 kB of freed blocks. This keeps the small ones, which are most of what is allocated.
GLIBC_TUNABLES: glibc.malloc.tcache_max=128
# Before 2.76, GLib has another such cache in front of that one.
G_SLICE: always-malloc
# Debian's libcurl loads GnuTLS for LDAP and RTMP, which Capstan never speaks. Its TLS is OpenSSL's.
GNUTLS_NO_IMPLICIT_INIT: "1"
