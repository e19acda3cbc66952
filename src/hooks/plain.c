/* Not evhttp: in libevent 2.1 it can cap neither the number of connections nor the time that a request takes. */
#include "plain.h"

#include "capstan/base/text.h"
#include "capstan/hooks/limits.h"
#include "listener.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <string.h>
#include <sys/socket.h>

struct plain_server {
    struct event_base *loop;
    struct listener *listener;
    const struct page *pages;
    void *context;
    GQueue visits; /* oldest first */
};

struct visit {
    struct plain_server *server;
    GList link;
    struct bufferevent *socket;
    struct event *deadline;
    bool answered;
};

static void visit_free(struct visit *visit)
{
    g_queue_unlink(&visit->server->visits, &visit->link);
    bufferevent_free(visit->socket);
    event_free(visit->deadline);
    g_free(visit);
}

static void answer(struct visit *visit, const char *status, const char *content_type, const char *body, bool head)
{
    visit->answered = true;
    evbuffer_add_printf(bufferevent_get_output(visit->socket),
                        "HTTP/1.1 %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n"
                        "Allow: GET, HEAD\r\nConnection: close\r\n\r\n%s",
                        status, content_type, strlen(body), head ? "" : body);
}

static void refuse(struct visit *visit, const char *status, bool head)
{
    g_autofree char *body = g_strconcat(status, "\n", NULL);
    answer(visit, status, "text/plain", body, head);
}

static void show_page(struct visit *visit, const char *path, bool head)
{
    const struct page *page = visit->server->pages;
    while (page->path && !text_equal(page->path, path))
        page++;

    g_autofree char *body = page->path ? page->render(visit->server->context) : NULL;
    if (body)
        answer(visit, "200 OK", page->content_type, body, head);
    else
        refuse(visit, page->path ? "503 Service Unavailable" : "404 Not Found", head);
}

static void serve(struct visit *visit, const char *request_line)
{
    g_auto(GStrv) words = g_strsplit(request_line, " ", 4);
    if (g_strv_length(words) != 3 || !g_str_has_prefix(words[2], "HTTP/1."))
        refuse(visit, "400 Bad Request", false);
    else if (!text_equal(words[0], "GET") && !text_equal(words[0], "HEAD"))
        refuse(visit, "405 Method Not Allowed", false);
    else
        show_page(visit, g_strdelimit(words[1], "?", '\0'), text_equal(words[0], "HEAD"));
}

static void read_request(struct visit *visit, struct evbuffer *input)
{
    const ev_ssize_t end = evbuffer_search(input, "\r\n\r\n", 4, NULL).pos;
    if ((end < 0 ? evbuffer_get_length(input) : (size_t)end) > LIMIT_HEADER_BYTES) {
        refuse(visit, "431 Request Header Fields Too Large", false);
    } else if (end >= 0) {
        g_autofree char *line = evbuffer_readln(input, NULL, EVBUFFER_EOL_CRLF);
        serve(visit, line ? line : "");
    }
}

static void on_input(struct bufferevent *socket, void *argument)
{
    struct visit *visit = argument;
    struct evbuffer *input = bufferevent_get_input(socket);
    if (!visit->answered)
        read_request(visit, input);
    if (visit->answered)
        evbuffer_drain(input, evbuffer_get_length(input));
}

/* The caller closes first: closing over unread input would reset the connection and could lose the answer. */
static void on_written(struct bufferevent *socket, void *argument)
{
    struct visit *visit = argument;
    if (!visit->answered)
        return;
    shutdown(bufferevent_getfd(socket), SHUT_WR);
    bufferevent_enable(socket, EV_READ);
}

static void on_closed(struct bufferevent *socket, short what, void *visit)
{
    const bool still_listening = (what & BEV_EVENT_EOF) && (what & BEV_EVENT_READING);
    if (!still_listening || evbuffer_get_length(bufferevent_get_output(socket)) == 0)
        visit_free(visit);
}

static void on_deadline(evutil_socket_t fd G_GNUC_UNUSED, short what G_GNUC_UNUSED, void *visit)
{
    visit_free(visit);
}

/* The oldest connection makes room, so that idle ones cannot keep the kubelet's probe out. */
static void on_accepted(void *context, int fd, const char *peer G_GNUC_UNUSED)
{
    struct plain_server *server = context;
    if (server->visits.length >= LIMIT_PLAIN_CONNECTIONS)
        visit_free(g_queue_peek_head(&server->visits));

    struct visit *visit = g_new(struct visit, 1);
    *visit = (struct visit){
        .server = server,
        .link.data = visit,
        .socket = bufferevent_socket_new(server->loop, fd, BEV_OPT_CLOSE_ON_FREE),
        .deadline = evtimer_new(server->loop, on_deadline, visit),
    };
    g_queue_push_tail_link(&server->visits, &visit->link);
    bufferevent_setcb(visit->socket, on_input, on_written, on_closed, visit);
    bufferevent_enable(visit->socket, EV_READ);
    evtimer_add(visit->deadline, &(struct timeval){ .tv_sec = LIMIT_SLOW_MS / 1000 });
}

struct plain_server *plain_server_new(struct event_base *loop, const char *address, const struct page *pages,
                                      void *context, GError **error)
{
    struct plain_server *server = g_new(struct plain_server, 1);
    *server = (struct plain_server){ .loop = loop, .pages = pages, .context = context };
    server->listener = listener_new_at(loop, address, on_accepted, server, error);
    if (!server->listener)
        g_clear_pointer(&server, g_free);
    return server;
}

void plain_server_free(struct plain_server *server)
{
    if (!server)
        return;
    while (server->visits.head)
        visit_free(g_queue_peek_head(&server->visits));
    listener_free(server->listener);
    g_free(server);
}
