#include "listener.h"

#include "capstan/base/error.h"
#include "capstan/base/log.h"

#include <errno.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

enum {
    BACKLOG = 1024,
    PORT_MAX = 65535,
};

struct listener {
    int fd;
    struct event *readable;
    struct event *resume;
    bool starved;
    listener_callback *accepted;
    void *context;
};

static void set_option(int fd, int level, int option, int value)
{
    setsockopt(fd, level, option, &value, sizeof value);
}

/* Out of descriptors, the socket stays readable, and the loop would spin on it. */
static void rest(struct listener *listener, int cause)
{
    if (!listener->starved)
        log_error(NULL, "cannot accept connections: %s", g_strerror(cause));
    listener->starved = true;
    event_del(listener->readable);
    evtimer_add(listener->resume, &(struct timeval){ .tv_usec = 100000 });
}

static bool accept_one(struct listener *listener)
{
    struct sockaddr_storage address;
    socklen_t length = sizeof address;
    const int fd = accept4(listener->fd, (struct sockaddr *)&address, &length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM)
            rest(listener, errno);
        return false;
    }

    char peer[NI_MAXHOST] = "an unknown address";
    getnameinfo((struct sockaddr *)&address, length, peer, sizeof peer, NULL, 0, NI_NUMERICHOST);
    set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1);
    listener->starved = false;
    listener->accepted(listener->context, fd, peer);
    return true;
}

/* One at each turn of the loop, so that a flood of connections takes turns with the calls. */
static void on_readable(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *listener)
{
    accept_one(listener);
}

static void on_resume(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *argument)
{
    const struct listener *listener = argument;
    event_add(listener->readable, NULL);
}

static int listen_on_address(const struct addrinfo *address)
{
    const int fd = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0)
        return -errno;

    set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1);
    if (address->ai_family == AF_INET6)
        set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0);
    if (bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, BACKLOG) == 0)
        return fd;

    const int cause = errno;
    close(fd);
    return -cause;
}

/* As Go does, prefers a name's IPv4 address. */
static const struct addrinfo *preferred_peek(const struct addrinfo *addresses)
{
    for (const struct addrinfo *address = addresses; address; address = address->ai_next)
        if (address->ai_family == AF_INET)
            return address;
    return addresses;
}

/* The socket, or a negative errno with the reason in words. */
static int listen_on_host(const char *host, int port, const char **out_reason)
{
    g_autofree char *service = g_strdup_printf("%d", port);
    const struct addrinfo hints = { .ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV };
    struct addrinfo *addresses = NULL;
    const int result = getaddrinfo(host, service, &hints, &addresses);
    if (result != 0) {
        *out_reason = gai_strerror(result);
        return -EADDRNOTAVAIL;
    }

    const int fd = listen_on_address(preferred_peek(addresses));
    freeaddrinfo(addresses);
    if (fd < 0)
        *out_reason = g_strerror(-fd);
    return fd;
}

static int listen_everywhere(int port, const char **out_reason)
{
    const int fd = listen_on_host("::", port, out_reason);
    return fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL ? listen_on_host("0.0.0.0", port, out_reason) : fd;
}

struct listener *listener_new(struct event_base *loop, const char *host, int port, listener_callback *accepted,
                              void *context, GError **error)
{
    const bool everywhere = !host || *host == '\0';
    const char *reason = "a port is a number from 1 to 65535";
    int fd = -1;
    if (port >= 1 && port <= PORT_MAX)
        fd = everywhere ? listen_everywhere(port, &reason) : listen_on_host(host, port, &reason);
    if (fd < 0) {
        fail(error, ERROR_INVALID, "cannot listen on port %d of %s: %s", port, everywhere ? "all interfaces" : host,
             reason);
        return NULL;
    }

    struct listener *listener = g_new(struct listener, 1);
    *listener = (struct listener){
        .fd = fd,
        .readable = event_new(loop, fd, EV_READ | EV_PERSIST, on_readable, listener),
        .resume = evtimer_new(loop, on_resume, listener),
        .accepted = accepted,
        .context = context,
    };
    event_add(listener->readable, NULL);
    return listener;
}

struct listener *listener_new_at(struct event_base *loop, const char *address, listener_callback *accepted,
                                 void *context, GError **error)
{
    const char *colon = strrchr(address, ':');
    guint64 port = 0;
    if (!colon || !g_ascii_string_to_unsigned(colon + 1, 10, 1, PORT_MAX, &port, NULL)) {
        fail(error, ERROR_INVALID, "\"%s\" is not an address: write host:port or :port, or 0 for none", address);
        return NULL;
    }

    const size_t length = (size_t)(colon - address);
    const bool bracketed = length >= 2 && address[0] == '[' && address[length - 1] == ']';
    g_autofree char *host = bracketed ? g_strndup(address + 1, length - 2) : g_strndup(address, length);
    return listener_new(loop, host, (int)port, accepted, context, error);
}

void listener_drain(struct listener *listener)
{
    for (int i = 0; i < BACKLOG && accept_one(listener); i++)
        continue;
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    event_free(listener->readable);
    event_free(listener->resume);
    close(listener->fd);
    g_free(listener);
}
