#include "endpoint.h"

#include "capstan/base/error.h"
#include "capstan/base/text.h"

#include <arpa/inet.h>
#include <string.h>

static bool network_holds(const char *network, const char *host)
{
    const int family = strchr(host, ':') ? AF_INET6 : AF_INET;
    guint64 bits = family == AF_INET6 ? 128 : 32;
    g_auto(GStrv) parts = g_strsplit(network, "/", 2);
    unsigned char base[16];
    unsigned char address[16];
    if (!parts[0] || inet_pton(family, parts[0], base) != 1 || inet_pton(family, host, address) != 1 ||
        (parts[1] && !g_ascii_string_to_unsigned(parts[1], 10, 0, bits, &bits, NULL)))
        return false;

    for (guint64 bit = 0; bit < bits; bit++)
        if ((base[bit / 8] ^ address[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

/* "example.com" covers itself and what is under it; ".example.com" and "*.example.com" only the latter. */
static bool domain_holds(const char *domain, const char *host)
{
    if (g_str_has_prefix(domain, "*."))
        domain++;
    g_autofree char *suffix = g_strconcat(*domain == '.' ? "" : ".", domain, NULL);
    return *domain && (text_equal(host, domain) || g_str_has_suffix(host, suffix));
}

static char *join_host(const char *host, int port)
{
    const bool ipv6 = strchr(host, ':');
    g_autofree char *bracketed = g_strconcat(ipv6 ? "[" : "", host, ipv6 ? "]" : "", NULL);
    return port > 0 ? g_strdup_printf("%s:%d", bracketed, port) : g_steal_pointer(&bracketed);
}

bool proxy_exempts(const char *list, const char *host, int port)
{
    g_autofree char *name = g_ascii_strdown(host, -1);
    g_autofree char *with_port = join_host(name, port);
    g_autofree char *lowered = g_ascii_strdown(list, -1);
    g_auto(GStrv) entries = g_strsplit(lowered, ",", -1);
    for (char **each = entries; *each; each++) {
        const char *entry = g_strstrip(*each);
        if (text_equal(entry, "*") || network_holds(entry, name) || domain_holds(entry, name) ||
            domain_holds(entry, with_port))
            return true;
    }
    return false;
}

static const char *variable(const char *upper, const char *lower)
{
    const char *value = getenv(upper);
    if (!value || *value == '\0')
        value = getenv(lower);
    return value ? value : "";
}

static bool is_host(const char *text)
{
    static const char allowed[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.:";
    return text && *text && text[strspn(text, allowed)] == '\0';
}

/* NULL unless it has one of the schemes, a host, and nothing after its path. */
static GUri *parse_url(const char *text, const char *schemes)
{
    g_autoptr(GUri) url = g_uri_parse(text, G_URI_FLAGS_ENCODED, NULL);
    const bool fit = url && text_list_has(schemes, g_uri_get_scheme(url)) && is_host(g_uri_get_host(url)) &&
                     !g_uri_get_query(url) && !g_uri_get_fragment(url);
    return fit ? g_steal_pointer(&url) : NULL;
}

/* As kubectl reads it: the port is the scheme's own, not libcurl's 1080, and a SOCKS proxy resolves the name. NULL if
 * it is no proxy's URL. */
static char *spell_for_libcurl(const char *proxy)
{
    /* To libcurl, a path would name a socket file. */
    g_autoptr(GUri) url = parse_url(proxy, "http,https,socks5");
    if (!url || strlen(g_uri_get_path(url)) > 1)
        return NULL;
    const char *scheme = g_uri_get_scheme(url);
    const int port = g_uri_get_port(url) < 0 && text_equal(scheme, "http") ? 80 : g_uri_get_port(url);
    return g_uri_join(G_URI_FLAGS_ENCODED, text_equal(scheme, "socks5") ? "socks5h" : scheme, g_uri_get_userinfo(url),
                      g_uri_get_host(url), port, "", NULL, NULL);
}

static char *proxy_from_variables(bool https, const char *host, int port)
{
    if (proxy_exempts("localhost,127.0.0.0/8,::1", host, port) ||
        proxy_exempts(variable("NO_PROXY", "no_proxy"), host, port))
        return g_strdup("");

    /* These are the operator's own, so what is not understood here is left to libcurl. */
    const char *proxy = https ? variable("HTTPS_PROXY", "https_proxy") : variable("HTTP_PROXY", "http_proxy");
    g_autofree char *with_scheme = g_strconcat(strstr(proxy, "://") ? "" : "http://", proxy, NULL);
    char *spelt = spell_for_libcurl(with_scheme);
    return spelt ? spelt : g_strdup(proxy);
}

bool endpoint_locate(struct endpoint *endpoint, const char *server, const char *tls_name, const char *proxy_url,
                     GError **error)
{
    g_autofree char *with_scheme = g_strconcat(strstr(server, "://") ? "" : "https://", server, NULL);
    g_autoptr(GUri) url = parse_url(with_scheme, "http,https");
    if (!url || g_uri_get_userinfo(url))
        return fail(error, ERROR_INVALID, "server must be a URL such as https://host:6443");
    if (tls_name && !is_host(tls_name))
        return fail(error, ERROR_INVALID, "tls-server-name must be a host name");

    const char *scheme = g_uri_get_scheme(url);
    const char *host = g_uri_get_host(url);
    const bool https = text_equal(scheme, "https");
    const int port = g_uri_get_port(url) > 0 ? g_uri_get_port(url) : https ? 443 : 80;
    g_autofree char *prefix = g_strdup(g_uri_get_path(url));
    for (size_t length = strlen(prefix); length > 0 && prefix[length - 1] == '/'; length--)
        prefix[length - 1] = '\0';

    g_autofree char *named = join_host(tls_name ? tls_name : host, port);
    endpoint->host = join_host(host, g_uri_get_port(url));
    endpoint->server = g_strconcat(scheme, "://", endpoint->host, prefix, NULL);
    endpoint->url = g_strconcat(scheme, "://", named, prefix, NULL);
    endpoint->connect_to = tls_name ? join_host(host, port) : NULL;
    endpoint->proxy = proxy_url ? spell_for_libcurl(proxy_url) : proxy_from_variables(https, host, port);
    return endpoint->proxy ||
           fail(error, ERROR_INVALID, "proxy-url must be an http, https or socks5 URL without a path");
}

void endpoint_clear(struct endpoint *endpoint)
{
    g_free(endpoint->server);
    g_free(endpoint->url);
    g_free(endpoint->host);
    g_free(endpoint->connect_to);
    g_free(endpoint->proxy);
    g_free(endpoint->authority);
}
