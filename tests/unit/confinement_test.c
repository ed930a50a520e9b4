/* What needs no sandbox to test: the rules for connections, the probe's verdicts and Seatbelt's profile. */
#include "scratch.h"

#include "base/data.h"
#include "sandbox/confinement.h"
#include "sandbox/network/proxy.h"

#include <uv.h>

/* `expected` is "" if it is allowed, and otherwise the first rule on offer. Nothing is sent anywhere. */
static void expect_offer(const char *place, bool leads_to_private, const char *expected) {
    struct destination to = {0};
    assert_true(destination_parse(&to, str_of(place), 443));
    to.is_private |= leads_to_private;
    AUTO(verdict_release) struct verdict verdict;
    policy_decide(&guard,
                  &(struct action){EFFECT_CONNECT, "bash", .to = &to, .granted = &(struct strings){0}},
                  &verdict);
    assert_string_equal(verdict.decision == DECISION_ALLOW ? "" : verdict.rules.items[0], expected);
    free(to.host);
}

static void no_wildcard_covers_a_private_address(void **state) {
    use_settings(
        "{\"allow\": [\"net:*\", \"net:a.test\", \"net:b.test:443\", \"net:10.0.0.2\", \"net:[fd00::2]\"]}");
    expect_offer("a.test", false, "");
    expect_offer("a.test", true, "net:a.test:443");
    expect_offer("b.test", true, "");
    expect_offer("10.0.0.2:22", false, "");
    expect_offer("[FD00::2]", false, "");
    expect_offer("169.254.169.254:80", false, "net:169.254.169.254:80");
    expect_offer("0xa9.254.43518.:80", false, "net:169.254.169.254:80");
    expect_offer("2130706433", false, "net:127.0.0.1:443");
    expect_offer("[::ffff:10.0.0.1]", false, "net:[::ffff:10.0.0.1]:443");
    expect_offer("LocalHost.", false, "net:localhost:443");
}

static void a_rule_covers_no_other_host(void **state) {
    use_settings("{\"allow\": [\"net:a.test\", \"net:*.b.test:8443\", \"fetch:c.test\"]}");
    expect_offer("aa.test", false, "net:aa.test");
    expect_offer("a.test.c.test", false, "net:a.test.c.test");
    expect_offer("x.b.test:8443", false, "");
    expect_offer("x.b.test", false, "net:x.b.test");
    expect_offer("c.test", false, "net:c.test");

    const cJSON *host = json_first(json_at(data_json("network.json"), "registries", "PyPI", "hosts"));
    AUTO_FREE char *settings = xformat("{\"allow\": [\"net:%s\"]}", host->valuestring);
    AUTO_FREE char *other_port = xformat("net:%s:22", host->valuestring);
    AUTO_FREE char *other_host = xformat("net:%s", host->next->valuestring);
    use_settings(settings);
    expect_offer(host->valuestring, true, ""); /* a company's cache */
    expect_offer(other_port + strlen("net:"), true, other_port);
    expect_offer(host->next->valuestring, false, other_host);
}

static void a_doubtful_request_is_refused(void **state) {
    static const char *const heads[] = {
        "CONNECT a.test@b.test:443 HTTP/1.1\r\n",
        "CONNECT a.test%00.b.test:443 HTTP/1.1\r\n",
        "CONNECT *.test:443 HTTP/1.1\r\n",
        "CONNECT a.test:99999 HTTP/1.1\r\n",
        "CONNECT a.test..:443 HTTP/1.1\r\n",
        "GET / HTTP/1.1\r\n",
        "GET http://a.test/ HTTP/1.1\r\nA: b\n\nGET http://b.test/ HTTP/1.1\r\n",
        "POST http://a.test/ HTTP/1.1\r\nContent-Length: 0\r\nContent-Length: 50\r\n",
        "POST http://a.test/ HTTP/1.1\r\nContent-Length : 5\r\n",
    };
    for (size_t i = 0; i < COUNT(heads); i++) {
        AUTO(proxy_request_release) struct proxy_request request = {0};
        if (proxy_request_parse(&request, str_of(heads[i])))
            fail_msg("%s", heads[i]);
    }
}

static void expect_probe(char *file, int port, const char *complaint) {
    AUTO_FREE char *number = xformat("%d", port);
    struct error err = {0};
    assert_int_equal(confinement_probe(&confinement_seatbelt, (char *[]){file, number, NULL}, &err),
                     !*complaint);
    assert_string_equal(err.message, complaint);
}

static void the_probe_wants_all_three_refused(void **state) {
    struct port port = {0};
    struct port_listener *listener = port_listen(loopback_socket(NULL, false), &port, NULL, NULL);
    put("file", "");
    expect_probe("file", 0, "it let a forbidden write through");
    expect_probe(".", 0, "it let a forbidden read through"); /* a folder opens only for reading */
    expect_probe("none", port.number, "it let a forbidden connection through");
    port_unlisten(&listener);
    expect_probe("none", port.number, "");
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void write_profile(struct buf *profile, bool network, const char *netstat) {
    struct mount items[] = {{MOUNT_HIDDEN, "/Users"},
                            {MOUNT_READABLE, "/Users/me/.nvm"},
                            {MOUNT_WRITABLE, "/Users/me/a \")\\"},
                            {MOUNT_PINNED, "/Users/me/p/.git"},
                            {MOUNT_PROTECTED, "/Users/me/p/.git/config"},
                            {MOUNT_STAND_IN, "/Users/me/p/.env"}};
    AUTO(launch_release) struct launch launch = {0};
    AUTO_FREE char *own = path_resolve(NULL, "~/own");
    AUTO_FREE char *tmp = xformat("TMPDIR=%s/tmp/", own);
    AUTO(strings_release) struct strings ports = {0};
    seatbelt_read_netstat(str_of(netstat), &ports);
    struct enclosure enclosure = {
        &guard, &(struct mounts){items, COUNT(items), 0}, own, own, .network = network, .host_ports = &ports};
    assert_true(confinement_seatbelt.wrap(&enclosure, &launch, NULL));
    assert_string_equal(launch.before.items[0], "/usr/bin/sandbox-exec");
    assert_true(strings_has(&launch.before, tmp) && !launch.own_loopback);
    assert_true(file_read(launch.before.items[2], 1 << 20, profile, NULL));
}

static void the_profile_follows_the_mounts_and_rules(void **state) {
    static const char *const in_order[] = {
        "(deny default)",
        "(deny file-read* file-write* network-bind network-outbound (subpath \"/Users\"))",
        "(allow file-read* (subpath \"/Users/me/.nvm\"))",
        "(allow file-read* file-write* network-bind network-outbound (subpath \"/Users/me/a \\\")\\\\\"))",
        "(deny file-write-unlink (literal \"/Users/me/p/.git\"))",
        "(deny file-write* (subpath \"/Users/me/p/.git/config\"))",
        "(deny file-read* file-write* network-bind network-outbound (subpath \"/Users/me/p/.env\"))",
        "(allow network-outbound (remote ip \"localhost:*\"))",
        "(deny network-outbound (remote ip \"localhost:6379\"))",
        "(deny network-outbound (remote ip \"localhost:5432\"))",
        "(deny network-outbound (remote ip \"localhost:22\"))",
        "(deny network-outbound (remote ip \"localhost:11434\"))",
        "(allow network-outbound (remote ip \"localhost:5432\"))",
        "(deny network-bind (local ip \"*:11434\"))",
        "(deny network-bind (local ip \"*:1455\"))",
        "(deny network-bind (local ip \"*:11500\"))",
    };
    AUTO_BUF(profile);
    AUTO_BUF(with_network);
    AUTO_BUF(unlisted);
    use_settings("{\"allow\": [\"net:127.0.0.1:5432\"]}");
    setenv("OLLAMA_HOST", ":11500", 1);
    setenv("MY_SITE", "http://localhost:3000", 1);
    write_profile(&profile, false,
                  "Proto Recv-Q Send-Q  Local Address          Foreign Address        (state)    \n"
                  "tcp4       0      0  127.0.0.1.3000         127.0.0.1.6379         ESTABLISHED\n"
                  "tcp4       0      0  127.0.0.1.6379         *.*                    LISTEN     \n"
                  "tcp6       0      0  ::1.5432               *.*                    LISTEN     \n"
                  "tcp46      0      0  *.22                   *.*                    LISTEN     \n");
    write_profile(&with_network, true, "");
    write_profile(&unlisted, false, "");
    const char *at = profile.data;
    for (size_t i = 0; i < COUNT(in_order); i++)
        if (!(at = strstr(at, in_order[i])))
            fail_msg("%s", in_order[i]);
    assert_null(strstr(profile.data, "(remote ip \"*:*\")"));
    assert_null(strstr(unlisted.data, "(remote ip \"localhost:*\")"));
    assert_null(strstr(profile.data, ":3000"));
    assert_non_null(strstr(with_network.data, "(remote ip \"*:*\")"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(no_wildcard_covers_a_private_address),
        scratch_test(a_rule_covers_no_other_host),
        cmocka_unit_test(a_doubtful_request_is_refused),
        scratch_test(the_probe_wants_all_three_refused),
        scratch_test(the_profile_follows_the_mounts_and_rules),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
