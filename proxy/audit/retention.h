/* retention.h: which of a log's oldest files must go, and their removal. These calls block.
 *
 * A blob goes with the file that was being written when it last passed, which its modification
 * time tells. The last file always stays. */
#ifndef POSTERN_AUDIT_RETENTION_H
#define POSTERN_AUDIT_RETENTION_H

#include "proxy/audit/files.h"
#include "proxy/audit/options.h"

struct retention_plan {
    const char *log_dir; /* borrowed */
    struct log_files files;
    size_t doomed;          /* how many of them go */
    int64_t size, freed;    /* of the files and their blobs: all, and those that go */
    int64_t first_seq;      /* of the first that stays, if any goes */
    usec before;            /* when that began */
    bool last_file_is_ripe; /* it holds an eighth of what may be kept, so a new one is due */
    bool last_file_is_due;  /* it would go too, if a new one were begun */
};

/* Free the plan even if this fails. */
MUST_USE bool retention_plan(struct retention_plan *plan, const char *log_dir,
                             struct audit_retention limits, struct error *error);
void retention_plan_free(struct retention_plan *plan);

/* Removes what is doomed. Blobs may be stored, and stored again, meanwhile. */
MUST_USE bool retention_remove(const struct retention_plan *plan, struct error *error);

#endif
