/* summary.h: what a run reached and what it was refused, told from its log. */
#ifndef POSTERN_JAIL_SUMMARY_H
#define POSTERN_JAIL_SUMMARY_H

/* A few lines on stderr. */
void summary_say(const char *log_dir);

#endif
