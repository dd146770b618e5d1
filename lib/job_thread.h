/* job_thread.h: a thread that may block on the disk, and its queue. Signals never land on it, so a
 * closed pipe or a file-size limit is an error from write() like any other. */
#ifndef POSTERN_LIB_JOB_THREAD_H
#define POSTERN_LIB_JOB_THREAD_H

#include <pthread.h>

#include "lib/clock.h"
#include "lib/error.h"
#include "lib/list.h"

struct job_thread {
    pthread_t thread;
    const char *name;
    void *(*run)(void *context);
    void *context;
    bool is_running;
    bool gives_way;       /* to those that relay and record; set it before the start */
    pthread_mutex_t lock; /* over what follows; never held across I/O */
    pthread_cond_t wake;
    struct list queue;
    bool is_stopping;
};

void job_thread_init(struct job_thread *job_thread);
MUST_USE bool job_thread_start(struct job_thread *job_thread, const char *name,
                               void *(*run)(void *), void *context, struct error *error);
/* False if the thread has not ended by `deadline`. It is then left to itself, and nothing that it
 * uses may be freed. */
MUST_USE bool job_thread_stop(struct job_thread *job_thread, usec deadline);
/* For a thread that does one job and takes no queue: waits for its end, if it was started. */
void job_thread_join(struct job_thread *job_thread);

/* From any thread: moves all of `items` to the queue. */
void job_thread_give(struct job_thread *job_thread, struct list *items);
/* The same for one item, whose `link` is in no list. */
void job_thread_give_one(struct job_thread *job_thread, struct list *link);
/* On the service's thread: waits for items, until `deadline` at most, which may be UNLIMITED, and
 * moves them to `items`. False once the service is stopping and has no more. */
bool job_thread_take(struct job_thread *job_thread, struct list *items, usec deadline);
/* On the service's thread: sleeps until `deadline` or the stop. */
void job_thread_rest(struct job_thread *job_thread, usec deadline);

#endif
