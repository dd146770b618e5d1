#include "lib/job_thread.h"

#include <errno.h>
#include <signal.h>
#include <sys/resource.h>

#define NICENESS 10 /* a ninth of another thread's share, so it still gets on when all are busy */
#define LEAST_PRIORITY 19

static struct timespec timespec_of(usec time)
{
    return (struct timespec){.tv_sec = time / SECOND, .tv_nsec = time % SECOND * 1000};
}

void job_thread_init(struct job_thread *job_thread)
{
    *job_thread = (struct job_thread){0};
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&job_thread->wake, &attributes);
    pthread_condattr_destroy(&attributes);
    pthread_mutex_init(&job_thread->lock, NULL);
    list_init(&job_thread->queue);
}

/* A confined thread may name only itself. */
static void *begin(void *context)
{
    struct job_thread *job_thread = context;
    pthread_setname_np(pthread_self(), job_thread->name);
    if (job_thread->gives_way)
        setpriority(PRIO_PROCESS, 0, MIN(getpriority(PRIO_PROCESS, 0) + NICENESS, LEAST_PRIORITY));
    return job_thread->run(job_thread->context);
}

bool job_thread_start(struct job_thread *job_thread, const char *name, void *(*run)(void *),
                      void *context, struct error *error)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    job_thread->name = name;
    job_thread->run = run;
    job_thread->context = context;
    errno = pthread_create(&job_thread->thread, NULL, begin, job_thread);
    job_thread->is_running = errno == 0 || fail(error, "cannot start the thread %s: %m", name);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return job_thread->is_running;
}

bool job_thread_stop(struct job_thread *job_thread, usec deadline)
{
    if (!job_thread->is_running)
        return true;
    pthread_mutex_lock(&job_thread->lock);
    job_thread->is_stopping = true;
    pthread_mutex_unlock(&job_thread->lock);
    pthread_cond_signal(&job_thread->wake);

    struct timespec until = timespec_of(clock_wall() + (deadline - clock_now()));
    if (pthread_timedjoin_np(job_thread->thread, NULL, &until) == 0)
        return true;
    pthread_detach(job_thread->thread);
    return false;
}

void job_thread_join(struct job_thread *job_thread)
{
    if (job_thread->is_running)
        pthread_join(job_thread->thread, NULL);
}

void job_thread_give(struct job_thread *job_thread, struct list *items)
{
    if (list_is_empty(items))
        return;
    pthread_mutex_lock(&job_thread->lock);
    bool was_empty = list_is_empty(&job_thread->queue);
    list_splice(&job_thread->queue, items);
    pthread_mutex_unlock(&job_thread->lock);
    if (was_empty)
        pthread_cond_signal(&job_thread->wake);
}

void job_thread_give_one(struct job_thread *job_thread, struct list *link)
{
    struct list one;
    list_init(&one);
    list_append(&one, link);
    job_thread_give(job_thread, &one);
}

/* False once the time is up or the service is stopping. */
static bool wait_until(struct job_thread *job_thread, usec deadline)
{
    if (job_thread->is_stopping)
        return false;
    if (deadline >= UNLIMITED)
        return pthread_cond_wait(&job_thread->wake, &job_thread->lock) == 0;
    struct timespec until = timespec_of(deadline);
    return pthread_cond_timedwait(&job_thread->wake, &job_thread->lock, &until) == 0;
}

bool job_thread_take(struct job_thread *job_thread, struct list *items, usec deadline)
{
    list_init(items);
    pthread_mutex_lock(&job_thread->lock);
    while (list_is_empty(&job_thread->queue) && wait_until(job_thread, deadline))
        continue;
    list_splice(items, &job_thread->queue);
    bool goes_on = !list_is_empty(items) || !job_thread->is_stopping;
    pthread_mutex_unlock(&job_thread->lock);
    return goes_on;
}

void job_thread_rest(struct job_thread *job_thread, usec deadline)
{
    pthread_mutex_lock(&job_thread->lock);
    while (wait_until(job_thread, deadline))
        continue;
    pthread_mutex_unlock(&job_thread->lock);
}
