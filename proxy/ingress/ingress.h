/* ingress.h: one worker's connections from sandboxes. Whatever they speak, their requests go to
 * the gate. */
#ifndef POSTERN_INGRESS_INGRESS_H
#define POSTERN_INGRESS_INGRESS_H

#include "proxy/gate/gate.h"
#include "proxy/http/service.h"

struct ingress {
    struct gate *gate;
    struct tls *tls;
    struct http_service service;
    struct list clients;
    _Atomic int64_t load; /* its clients, and those on their way to it; any thread may use this */
};

/* Borrows `gate` and `tls`. */
void ingress_init(struct ingress *ingress, struct gate *gate, struct tls *tls);
/* Takes `fd`, a new connection that `load` already counts. */
void ingress_accept(struct ingress *ingress, enum door door, int fd, struct endpoint peer);
/* Makes every connection close, in this turn of the loop or the next. */
void ingress_interrupt_all(struct ingress *ingress);
bool ingress_is_empty(const struct ingress *ingress);

#endif
