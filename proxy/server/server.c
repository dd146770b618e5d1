/* Start-up and shutdown, on the control thread. */
#include "proxy/server/server.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/json_writer.h"
#include "lib/stderr_queue.h"
#include "lib/unix_message.h"
#include "proxy/admin/admin.h"
#include "proxy/audit/audit.h"
#include "proxy/audit/space.h"
#include "proxy/fleet/fleet.h"
#include "proxy/gate/session_shares.h"
#include "proxy/server/confinement.h"
#include "proxy/server/dropped_packets.h"
#include "proxy/server/helper.h"
#include "proxy/server/mint_records.h"
#include "proxy/server/process.h"
#include "proxy/server/resolv_watch.h"
#include "proxy/server/run_record.h"
#include "proxy/server/systemd_notify.h"
#include "proxy/server/user.h"
#include "proxy/server/worker_pool.h"
#include "proxy/tls/roots.h"

/* Descriptors that connections may not use: the log's, our own, and each worker's loop and DNS. */
#define RESERVED_DESCRIPTORS (AUDIT_DESCRIPTORS_MAX + 32)
#define RESERVED_FOR_EACH_WORKER 8
#define FEWEST_SOCKETS 16

struct server {
    struct counters worker_counters[WORKERS_MAX];
    const struct config *config;
    const struct server_options *options;
    int signals, state_lock, notify_socket;
    struct loop *loop;
    struct event on_order;
    struct timer notice;
    struct listen_sockets listen_sockets;
    size_t worker_count;
    int64_t connection_limit;
    struct ca *ca;
    struct hosts *hosts;
    struct resolv_watch *resolv_watch; /* NULL with upstream.dns */
    struct worker_setup setup;
    struct audit_producer *audit;
    struct worker_pool *worker_pool;
    struct helper *helper;
    struct packets *packets;
    struct secret_cache secret_cache;
    struct mint_records mint_records;
    struct registry registry;
    struct admin admin;
    struct sinks *sinks;
    struct fleet *fleet; /* NULL on a lone node */
    struct run_record run_record;
    int exit_status;
    bool has_registry, has_served, has_exit_status;
};

/* The helper comes first, to keep the privileges and to hold no descriptor or stored key. */
static bool prepare_process(struct server *s, struct error *error)
{
    s->signals = process_prepare(error);
    if (s->signals >= 0)
        s->helper = helper_start(s->options->source, s->config, s->config->state_dir, error);
    if (s->options->parent == NULL)
        s->notify_socket = systemd_notify_connect();
    if (s->helper == NULL || !user_become(s->config, error))
        return false;
    s->state_lock = process_lock_state(s->config->state_dir, error);
    if (s->state_lock < 0)
        return false;
    size_t workers = s->config->workers > 0 ? (size_t)s->config->workers : process_core_count();
    s->worker_count = MIN(workers, WORKERS_MAX);
    s->loop = loop_new(error);
    return s->loop != NULL;
}

static bool bind_listeners(struct server *s, struct error *error)
{
    struct listen_sockets *sockets = &s->listen_sockets;
    if (s->options->socket_count > 0)
        listen_sockets_adopt(sockets, s->options->sockets, s->options->socket_count);
    else if (listen_sockets_bind(sockets, s->config, error))
        s->setup.egress.listeners = (struct endpoints){sockets->addresses, sockets->address_count};
    else
        return false;
    s->setup.transparent = s->listen_sockets.of[LISTENER_TRANSPARENT];
    return true;
}

static bool load_public_files(struct server *s, struct error *error)
{
    struct public_files *files = &s->setup.files;
    const cert_list *chain = ca_chain(s->ca);
    pem_append_certificate(&files->ca, sk_X509_value(chain, sk_X509_num(chain) - 1));
    buf_append(&files->bundle, buf_peek(&files->ca));
    return roots_append_system(&files->bundle, error);
}

static bool load_tls(struct server *s, struct error *error)
{
    if (s->ca == NULL)
        s->ca = ca_open(s->config->state_dir, &s->config->ca, error);
    if (s->ca != NULL)
        s->setup.egress.tls = tls_new(s->ca, s->config->upstream.ca_file, error);
    return s->setup.egress.tls != NULL && load_public_files(s, error);
}

static bool load_listener_tls(struct server *s, struct error *error)
{
    s->setup.listener_tls = listener_tls_new(s->setup.egress.tls, s->ca, &s->config->tls, error);
    return s->setup.listener_tls != NULL;
}

/* A replay shares nothing with other nodes. */
static bool load_fleet(struct server *s, struct error *error)
{
    if (s->config->cluster.store.port == 0 || s->setup.replay_origin != NULL)
        return true;
    s->fleet = fleet_new(s->loop, s->config, s->hosts, error);
    return s->fleet != NULL;
}

static bool load_hosts(struct server *s, struct error *error)
{
    s->setup.egress.hosts = s->hosts = hosts_load(&s->config->upstream.hosts, error);
    if (s->config->upstream.dns.count == 0)
        s->resolv_watch = resolv_watch_new(s->helper);
    return s->hosts != NULL;
}

static bool count_descriptors(struct server *s, struct error *error)
{
    const struct config *config = s->config;
    int64_t descriptors = process_raise_descriptor_limit();
    int64_t reserved = RESERVED_DESCRIPTORS + RESERVED_FOR_EACH_WORKER * (int64_t)s->worker_count;
    reserved += admin_descriptors_on_tcp(config) + sinks_descriptors(config);
    int64_t sockets = descriptors - reserved;
    if (sockets < FEWEST_SOCKETS)
        return fail(error,
                    "%lld open files are too few; raise the limit (ulimit -n) to %lld or more",
                    (long long)descriptors, (long long)reserved + FEWEST_SOCKETS);
    /* A fifth is kept for connections to origins, or nobody could be served at the limit. */
    s->connection_limit = MIN(config->limits.connections, sockets - sockets / 5);
    struct connection_maxima limits = {s->connection_limit, sockets, config->limits.connections};
    s->setup.connection_limits = connection_limits_new(limits, &s->registry.session_index);
    s->setup.egress.shares = session_shares(s->setup.connection_limits);
    s->setup.egress.assured_idle = (size_t)sockets / 8 / s->worker_count;
    return true;
}

/* Whatever needs a privilege, or a file outside the state directory, comes before this. Whatever
 * starts a thread comes after. */
static bool confine(struct server *s, struct error *error)
{
    s->packets = packets_open(&s->config->sandbox);
    struct names readable =
        s->setup.replay_origin != NULL ? s->setup.replay_origin->logs : s->options->readable;
    return confinement_enter(s->config, readable, s->options->parent == NULL, error);
}

static bool open_log(struct server *s, struct error *error)
{
    if (!s->options->only_ships)
        sinks_prepare(s->config);
    s->setup.log = audit_open(s->config->state_dir, &s->config->audit, error);
    if (s->setup.log == NULL)
        return false;
    s->audit = audit_producer_open(s->setup.log, s->loop);
    s->setup.space = space_open(audit_directory(s->setup.log), error);
    if (s->setup.space == NULL)
        return false;
    audit_producer_set_space(s->audit, s->setup.space);
    return true;
}

static void review(void *workers, struct task *done)
{
    struct server *s = workers;
    worker_pool_review(s->worker_pool, done);
}

static void retire(struct registry *registry, const struct secret *secret)
{
    struct server *s = CONTAINER_OF(registry, struct server, registry);
    secret_cache_retire(&s->secret_cache, secret->spec->config, secret);
}

static bool open_registry(struct server *s, struct error *error)
{
    char *state_file = file_join(s->config->state_dir, JOURNAL_FILE);
    s->registry = (struct registry){
        .loop = s->loop, .audit = s->audit, .review = review, .workers = s, .retire = retire};
    s->has_registry = true;
    bool is_open = registry_open(&s->registry, s->config, state_file, error);
    free(state_file);
    return is_open && (s->fleet == NULL ||
                       fleet_open(s->fleet, &s->registry, audit_node(s->setup.log), error));
}

static bool open_sinks(struct server *s, struct error *error)
{
    struct sink_setup setup = {s->config, s->setup.log, &s->setup.egress, &s->secret_cache};
    s->sinks = s->options->only_ships
                   ? sinks_resume(&setup, s->loop, s->audit, error)
                   : sinks_open(&setup, s->loop, s->audit, s->setup.replay_origin != NULL, error);
    return s->sinks != NULL;
}

static struct config *load_again(struct admin *admin, struct error *error)
{
    struct server *s = CONTAINER_OF(admin, struct server, admin);
    if (s->options->source == NULL) {
        fail(error, "a run keeps the configuration that it started with; use `postern grant`, or "
                    "start another run");
        return NULL;
    }
    struct config *config = helper_load_config(s->helper, error);
    if (config != NULL)
        secrets_remember(config->secrets, s->registry.config->secrets);
    return config;
}

/* Only now, or a reload that is refused would mint tokens that nobody revokes. */
static void on_reloaded(struct admin *admin, const struct config *old)
{
    struct server *s = CONTAINER_OF(admin, struct server, admin);
    helper_confirm_config(s->helper);
    secret_cache_renew_all(&s->secret_cache, s->registry.config);
    secret_cache_retire_all(&s->secret_cache, old, s->registry.config->secrets);
}

static bool open_admin(struct server *s, struct error *error)
{
    s->admin = (struct admin){
        .registry = &s->registry,
        .boot = s->config,
        .listen_sockets = s->listen_sockets.of,
        .load = load_again,
        .on_reloaded = on_reloaded,
        .worker_counters = s->worker_counters,
        .worker_count = s->worker_count,
        .connection_limits = s->setup.connection_limits,
        .log = s->setup.log,
        .listener_tls = s->setup.listener_tls,
        .sinks = s->sinks,
    };
    if (!admin_open(&s->admin, s->state_lock, error))
        return false;
    for (size_t i = 0; i < s->listen_sockets.socket_count; i++)
        if (!listener_is_for_sandboxes(s->listen_sockets.sockets[i].listener_kind))
            admin_listen(&s->admin, listen_sockets_take(&s->listen_sockets, i));
    return true;
}

static bool fetch_secret(struct secret_cache *secret_cache, const struct fetch_request *request,
                         struct fetched *out, struct error *error)
{
    const struct server *s = CONTAINER_OF(secret_cache, struct server, secret_cache);
    if (s->setup.replay_origin != NULL && secret_uses_network(request->secret))
        return fail(error, "a replay uses no network");
    return helper_fetch_secret(s->helper, request, out, error);
}

static void record_mint(struct secret_cache *secret_cache, const struct secret *secret,
                        bool is_revoked, usec expires)
{
    struct server *s = CONTAINER_OF(secret_cache, struct server, secret_cache);
    mint_records_add(&s->mint_records, secret, is_revoked, expires);
}

static bool start_workers(struct server *s, struct error *error)
{
    if (s->resolv_watch != NULL && !resolv_watch_start(s->resolv_watch, error))
        return false;
    s->setup.worker_counters = s->worker_counters;
    s->setup.secret_cache = &s->secret_cache;
    s->setup.session_index = &s->registry.session_index;
    s->worker_pool = worker_pool_start(&s->setup, s->worker_count, s->loop, error);
    return s->worker_pool != NULL;
}

static void record_start(struct server *s)
{
    struct buf *record = audit_event_begin(s->audit, "start");
    json_write_string(record, "version", POSTERN_VERSION);
    json_write_number(record, "pid", getpid());
    json_write_number(record, "workers", (int64_t)s->worker_count);
    json_write_number(record, "connection_limit", s->connection_limit);
    if (s->setup.replay_origin != NULL)
        json_write_string(record, "replay", s->setup.replay_origin->session);
    json_write_array(record, "listen");
    for (size_t i = 0; i < s->listen_sockets.address_count; i++)
        json_write_string(record, NULL, endpoint_text(s->listen_sockets.addresses[i]).text);
    json_write_array_end(record);
    audit_event_end(s->audit);
    registry_announce(&s->registry);
    if (!audit_producer_flush(s->audit))
        say("the audit log cannot be written; requests are refused until it can");
}

static void on_end_of_notice(struct timer *timer)
{
    struct server *s = CONTAINER_OF(timer, struct server, notice);
    timer_stop(timer);
    worker_pool_stop(s->worker_pool, s->config->timeouts.drain);
}

/* It serves on while a balancer learns that it is not ready. A second signal waits for nothing. */
static void begin_to_stop(struct server *s)
{
    bool is_hurried = s->admin.is_draining;
    s->admin.is_draining = true;
    if (!is_hurried && s->config->timeouts.notice > 0)
        timer_start(&s->notice, s->config->timeouts.notice);
    else if (!is_hurried || timer_is_running(&s->notice))
        on_end_of_notice(&s->notice);
    if (is_hurried)
        worker_pool_hurry(s->worker_pool);
}

static void on_signal(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct server *s = context;
    struct signalfd_siginfo signal;
    if (read(fd, &signal, sizeof signal) != sizeof signal)
        return;
    if (signal.ssi_signo == SIGHUP)
        admin_reload_by_signal(&s->admin);
    else
        begin_to_stop(s);
}

static void on_parent(evutil_socket_t fd, short what, void *context)
{
    (void)what;
    struct server *s = context;
    s->has_exit_status = unix_message_receive(fd, &s->exit_status, sizeof s->exit_status, NULL);
    worker_pool_stop(s->worker_pool, 0);
}

static void watch(struct server *s, int fd, short what, event_callback_fn on_readable)
{
    event_assign(&s->on_order, loop_base(s->loop), fd, what, on_readable, s);
    if (event_add(&s->on_order, NULL) != 0)
        fatal("cannot watch for the order to stop: %m");
}

static void report_to_parent(struct server *s)
{
    watch(s, *s->options->parent, EV_READ, on_parent);
    unix_message_send(*s->options->parent, SERVER_READY_MESSAGE, strlen(SERVER_READY_MESSAGE), -1);
}

static void report_to_operator(struct server *s)
{
    watch(s, s->signals, EV_READ | EV_PERSIST, on_signal);
    for (size_t i = 0; i < s->listen_sockets.address_count; i++)
        say("listening on %s", endpoint_text(s->listen_sockets.addresses[i]).text);
    say("ready");
    systemd_notify_ready(&s->notify_socket);
}

static void serve(struct server *s)
{
    s->has_served = true;
    timer_init(&s->notice, s->loop, on_end_of_notice);
    record_start(s);
    mint_records_start(&s->mint_records, s->loop, s->audit);
    packets_start(s->packets, s->loop, s->audit, s->setup.session_index);
    secret_cache_renew_all(&s->secret_cache, s->config);
    s->run_record = (struct run_record){.command = s->options->command,
                                        .directory = s->options->directory,
                                        .secrets = s->config->secrets,
                                        .audit = s->audit};
    run_record_start(&s->run_record, s->loop);
    if (s->fleet != NULL)
        fleet_join(s->fleet);
    worker_pool_listen(s->worker_pool, &s->listen_sockets);
    (s->options->parent != NULL ? report_to_parent : report_to_operator)(s);
    worker_pool_wait(s->worker_pool);
    event_del(&s->on_order);
    run_record_finish(&s->run_record);
    packets_close(s->packets);
    s->packets = NULL;
}

static bool start_and_serve(struct server *s, struct error *error)
{
    /* The CA comes before the ports: scripts take an open port to mean that they can read it. */
    if (!(load_listener_tls(s, error) && bind_listeners(s, error) && load_hosts(s, error) &&
          load_fleet(s, error) && count_descriptors(s, error) && confine(s, error) &&
          stderr_queue_start(error) && open_log(s, error) && open_registry(s, error) &&
          open_sinks(s, error) && open_admin(s, error) && start_workers(s, error)))
        return false;
    serve(s);
    return true;
}

static void on_interrupt(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what, (void)context; /* the event is no longer pending, which ends ship() */
}

static bool ship(struct server *s, struct error *error)
{
    if (!(load_hosts(s, error) && confine(s, error) && stderr_queue_start(error) &&
          open_log(s, error) && open_sinks(s, error)))
        return false;
    mint_records_start(&s->mint_records, s->loop, s->audit);
    watch(s, s->signals, EV_READ, on_interrupt);
    while (event_pending(&s->on_order, EV_READ, NULL) != 0 && sinks_are_sending(s->sinks))
        loop_turn(s->loop);
    event_del(&s->on_order);
    return true;
}

static bool close_state(struct server *s, struct error *error)
{
    if (s->setup.log == NULL)
        return true;
    admin_close(&s->admin);
    sinks_end_alerts(s->sinks);
    if (s->fleet != NULL)
        fleet_leave(s->fleet);
    const struct config *latest = config_hold(s->has_served ? s->registry.config : s->config);
    bool is_saved = !s->has_registry || registry_close(&s->registry, s->has_served);
    secret_cache_finish(&s->secret_cache, latest);
    config_release(latest);
    mint_records_finish(&s->mint_records);
    if (s->has_served) {
        struct buf *record = audit_event_begin(s->audit, "stop");
        if (s->has_exit_status)
            json_write_number(record, "exit_status", s->exit_status);
        audit_event_end(s->audit);
    }
    audit_producer_close(s->audit);
    audit_finish(s->setup.log);
    sinks_close(s->sinks, s->options->parent == NULL && !s->options->only_ships);
    return audit_close(s->setup.log, error) &&
           (is_saved || fail(error, "the latest changes to sessions could not be saved"));
}

static void free_server(struct server *s)
{
    space_close(s->setup.space);
    secret_cache_destroy(&s->secret_cache);
    mint_records_destroy(&s->mint_records);
    resolv_watch_free(s->resolv_watch);
    helper_stop(s->helper);
    packets_close(s->packets);
    listen_sockets_free(&s->listen_sockets);
    worker_pool_free(s->worker_pool);
    buf_free(&s->setup.files.ca);
    buf_free(&s->setup.files.bundle);
    connection_limits_free(s->setup.connection_limits);
    fleet_free(s->fleet);
    hosts_free(s->hosts);
    listener_tls_free(s->setup.listener_tls);
    tls_free(s->setup.egress.tls);
    ca_free(s->ca);
    loop_free(s->loop);
    if (s->state_lock >= 0)
        close(s->state_lock);
    if (s->signals >= 0)
        close(s->signals);
    if (s->notify_socket >= 0)
        close(s->notify_socket);
}

enum server_result server_run(const struct config *config, const struct server_options *options,
                              struct error *error)
{
    struct server s = {.config = config,
                       .options = options,
                       .ca = options->ca,
                       .setup = {.egress.config = config,
                                 .replay_origin = options->replay_origin,
                                 .interception = options->interception,
                                 .stand_ins = options->stand_ins},
                       .signals = -1,
                       .state_lock = -1,
                       .notify_socket = -1};
    s.secret_cache.fetch = fetch_secret;
    s.secret_cache.record = record_mint;
    mint_records_init(&s.mint_records);
    secret_cache_init(&s.secret_cache);
    enum server_result result = SERVER_NOT_STARTED;
    if (prepare_process(&s, error) && load_tls(&s, error) &&
        (options->only_ships ? ship : start_and_serve)(&s, error)) {
        result = close_state(&s, error) ? SERVER_STOPPED : SERVER_FAILED;
    } else {
        close_state(&s, &(struct error){0}); /* the first error is the one to tell */
    }
    free_server(&s);
    stderr_queue_stop();
    return result;
}
