#include "proxy/server/crew.h"

#include <stdlib.h>

struct member {
    struct crew *crew;
    struct worker *worker;
    struct task stopped;
};

struct crew {
    struct loop *control;
    struct member members[WORKERS_MAX];
    size_t count, running;
    struct door_socket *sockets;
    struct listener **listeners; /* the first worker's, once it has run `listen` */
    size_t listener_count;
    struct task listen;
};

struct closing_order {
    struct task task;
    struct crew *crew;
    usec patience;
};

static struct loop *accepting_loop(struct crew *crew)
{
    return worker_loop(crew->members[0].worker);
}

static void on_accepted(void *context, enum door door, int fd, struct endpoint peer)
{
    struct crew *crew = context;
    struct worker *lightest = crew->members[0].worker;
    for (size_t i = 1; i < crew->count; i++)
        if (worker_load(crew->members[i].worker) < worker_load(lightest))
            lightest = crew->members[i].worker;
    worker_give(lightest, accepting_loop(crew), door, fd, peer);
}

static void on_datagrams(void *context, int fd)
{
    worker_read_datagrams(((struct crew *)context)->members[0].worker, fd);
}

static void on_listen(struct task *task)
{
    static const struct listener_events events = {on_accepted, on_datagrams};
    struct crew *crew = CONTAINER_OF(task, struct crew, listen);
    for (size_t i = 0; i < crew->listener_count; i++)
        crew->listeners[i] = listener_start(crew->sockets[i], accepting_loop(crew), &events, crew);
}

void crew_listen(struct crew *crew, struct doors *doors)
{
    crew->sockets = mem_zalloc(doors->socket_count, sizeof *crew->sockets);
    crew->listeners = mem_zalloc(doors->socket_count, sizeof(struct listener *));
    for (size_t i = 0; i < doors->socket_count; i++)
        if (door_is_for_sandboxes(doors->sockets[i].door))
            crew->sockets[crew->listener_count++] = doors_take(doors, i);
    crew->listen.run = on_listen;
    loop_post(accepting_loop(crew), &crew->listen);
}

static void stop_workers(struct crew *crew, usec patience)
{
    for (size_t i = 0; i < crew->count; i++)
        worker_stop(crew->members[i].worker, patience);
}

/* On the thread that accepts, so that no worker is given a connection after it was told to stop. */
static void on_closing_order(struct task *task)
{
    struct closing_order *order = CONTAINER_OF(task, struct closing_order, task);
    struct crew *crew = order->crew;
    for (size_t i = 0; i < crew->listener_count; i++)
        listener_close(crew->listeners[i]);
    stop_workers(crew, order->patience);
    free(order);
}

void crew_stop(struct crew *crew, usec patience)
{
    if (crew->listeners == NULL) {
        stop_workers(crew, patience);
        return;
    }
    struct closing_order *order = mem_alloc(sizeof *order);
    *order = (struct closing_order){{.run = on_closing_order}, crew, patience};
    loop_post(accepting_loop(crew), &order->task);
}

void crew_hurry(struct crew *crew)
{
    for (size_t i = 0; i < crew->count; i++)
        worker_hurry(crew->members[i].worker);
}

static void on_worker_stopped(struct task *task)
{
    CONTAINER_OF(task, struct member, stopped)->crew->running--;
}

static bool add_worker(struct crew *crew, const struct worker_setup *setup, struct error *error)
{
    struct worker *worker = worker_new(setup, error);
    if (worker == NULL)
        return false;
    struct member *member = &crew->members[crew->count++];
    *member = (struct member){crew, worker, {.run = on_worker_stopped}};
    if (!worker_start(worker, crew->control, &member->stopped, error))
        return false;
    crew->running++;
    return true;
}

struct crew *crew_start(const struct worker_setup *setup, size_t count, struct loop *control,
                        struct error *error)
{
    struct crew *crew = mem_zalloc(1, sizeof *crew);
    crew->control = control;
    while (crew->count < count) {
        if (!add_worker(crew, setup, error)) {
            crew_stop(crew, 0);
            crew_finish(crew);
            return NULL;
        }
    }
    return crew;
}

void crew_finish(struct crew *crew)
{
    while (crew->running > 0)
        loop_turn(crew->control);
    for (size_t i = 0; i < crew->count; i++)
        worker_join(crew->members[i].worker);
    for (size_t i = 0; i < crew->count; i++)
        worker_free(crew->members[i].worker);
    free(crew->sockets);
    free(crew->listeners);
    free(crew);
}
