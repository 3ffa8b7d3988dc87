/* The log: standard error until it is sent elsewhere. Thread-safe. */
#pragma once

#include "base/error.h"

/* Sends the log to a file, or to syslog if `path` is NULL. Before threads. */
int log_open(const char *path, struct error *err);

/* Whether that would work. */
int log_check(const char *path, struct error *err);

/* Each writes one line of printable text. A mount drops it rather than wait. */
void log_error(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);

/* Routine events. Commands, which never call log_open, leave these out. */
void log_info(const char *format, ...) PRINTF_LIKE(1);

/* Sends the log to standard error, routine events included. */
void log_to_stderr(void);
