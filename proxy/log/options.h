/* options.h: what an operator decides about the audit log. */
#ifndef POSTERN_LOG_OPTIONS_H
#define POSTERN_LOG_OPTIONS_H

#include "lib/clock.h"
#include "lib/span.h"

/* Where the log is, in the state directory. */
#define AUDIT_DIRECTORY "audit"
/* Each run has a directory in this one, with a log of its own. */
#define RUNS_DIRECTORY "runs"

/* From the most to the least. */
enum audit_bodies {
    AUDIT_BODIES_FULL,
    AUDIT_BODIES_HASH, /* the size and hash */
    AUDIT_BODIES_NONE, /* the size */
};

/* Names that match in any case; a `*` at one end stands for anything. */
struct audit_names {
    const struct span *items;
    size_t count;
};

/* In URLs of `host` whose path starts with `prefix`, the rest of that segment is a credential. */
struct audit_secret_path {
    const char *host; /* canonical, as in struct host */
    struct span prefix;
};

/* Changes to the built-in lists of what carries a credential. */
struct audit_redaction {
    struct audit_names headers; /* redacted too */
    struct audit_names query;   /* masked too */
    struct audit_names reveal;  /* headers and query names that are recorded as they are */
    const struct audit_secret_path *paths;
    size_t path_count;
};

#define RETAINED_LEAST (64 * KIB)

/* What is kept of a log. Either may be UNLIMITED. */
struct audit_retention {
    usec age;
    int64_t size;
};

struct audit_options {
    enum audit_bodies bodies; /* unless a policy or rule says otherwise */
    int64_t max_response;     /* how much of a response's body is kept */
    int64_t rotate;           /* the size at which a new file begins */
    bool copy_to_stdout;
    usec sync;    /* the time between syncs; 0 to sync before anything leaves */
    usec timeout; /* how long traffic waits for the disk */
    struct audit_redaction redact;
    struct audit_retention retain; /* here 0 is no limit either */
    const char *keys_home; /* the state directory whose keys are used; NULL for the log's own */
};

#endif
