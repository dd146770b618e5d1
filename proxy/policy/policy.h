/* policy.h: rules, and the verdict that they give on a request. Nothing here does I/O, and a
 * compiled policy never changes, so all threads share it. */
#ifndef POSTERN_POLICY_POLICY_H
#define POSTERN_POLICY_POLICY_H

#include "lib/clock.h"
#include "lib/url.h"
#include "proxy/audit/options.h"
#include "proxy/http/message.h"
#include "proxy/http/reason.h"

enum rule_mode {
    MODE_INSPECT,
    MODE_TUNNEL,
    MODE_TCP,
};

const char *rule_mode_name(enum rule_mode mode);

/* `count` requests in each `period`, and `burst` at once. A `count` of UNLIMITED is no limit. */
struct rate {
    int64_t count;
    usec period;
    int64_t burst;
};

struct rule {
    const char *name; /* as records give it */
    enum rule_mode mode;
    enum audit_bodies bodies; /* its own, or else inherited */
    struct rate rate;
    size_t rate_slot; /* if it has a rate: which of the policy's `rate_slots` */
};

struct policy_limits {
    struct rate rate;
    usec wait;
    int64_t connections, upload, download, audit;
};

struct policy {
    const char *name;
    bool enforce;
    bool refuse_inside;
    enum audit_bodies bodies;
    struct policy_limits limits;
    size_t rate_slots;       /* how many of its rules have a rate */
    struct span description; /* the effective policy, as JSON */
};

struct policy_request {
    struct span method;
    const struct url *url;
    const struct http_fields *fields;
    bool has_body;
};

struct verdict {
    bool allowed;
    /* Why not. Beside `allowed`, it is the miss that `enforce: false` let through. */
    enum reason reason;
    /* The rule that allowed or denied it; NULL for a miss. */
    const struct rule *rule;
    /* For `host_not_allowed`, an allowed host pattern that is one label away; else NULL. */
    const char *nearest;
};

/* Judges a request that postern has read. */
struct verdict policy_judge(const struct policy *policy, const struct policy_request *request);
/* Judges a CONNECT. It is allowed if some request to that host and port could be, and the rule's
 * mode then says what becomes of it; with no rule it is inspected. */
struct verdict policy_judge_connect(const struct policy *policy, const struct url *target);

#endif
