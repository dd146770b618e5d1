/* job.h: work that a port lends to one of the log's threads, and its way home. */
#ifndef POSTERN_LIB_JOB_H
#define POSTERN_LIB_JOB_H

#include <pthread.h>

#include "lib/loop.h"

struct job_origin {
    /* Shared by the threads that post, since the loop that one of them wakes may take its core
     * while it holds this. The port takes it only to close. */
    pthread_rwlock_t lock;
    struct loop *loop;     /* NULL once the port is closed */
    struct list unclaimed; /* the tasks of jobs that came home after that */
};

/* With a NULL `loop`, jobs come home to `unclaimed` from the start. */
static inline void job_origin_init(struct job_origin *origin, struct loop *loop)
{
    pthread_rwlock_init(&origin->lock, NULL);
    origin->loop = loop;
    list_init(&origin->unclaimed);
}

/* No job is posted to the loop after this. */
static inline void job_origin_close(struct job_origin *origin)
{
    pthread_rwlock_wrlock(&origin->lock);
    origin->loop = NULL;
    pthread_rwlock_unlock(&origin->lock);
}

struct job {
    struct task done; /* runs on the port's loop; until then its link is in the thread's queue */
    struct job_origin *origin;
    struct list away; /* the port's: in its list of jobs that are out, oldest first */
    usec since;
};

static inline struct job *job_of(struct list *link)
{
    return CONTAINER_OF(link, struct job, done.link);
}

/* On the thread that did the job, which must not touch it again. */
static inline void job_complete(struct job *job)
{
    struct job_origin *origin = job->origin;
    pthread_rwlock_rdlock(&origin->lock);
    bool is_open = origin->loop != NULL;
    if (is_open)
        loop_post(origin->loop, &job->done);
    pthread_rwlock_unlock(&origin->lock);
    if (is_open)
        return;
    pthread_rwlock_wrlock(&origin->lock);
    list_append(&origin->unclaimed, &job->done.link);
    pthread_rwlock_unlock(&origin->lock);
}

/* The first thing that `done` does. */
static inline void job_is_back(struct job *job)
{
    list_remove(&job->away);
}

#endif
